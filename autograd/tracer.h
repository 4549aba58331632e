#pragma once

#include <cstdint>
#include <string>

#include <reel/backend/dtype.h>
#include <reel/base/named.h>
#include <reel/base/ref.h>
#include <reel/base/scoped_value.h>

namespace reel {

class Variable;

/// What an op is for. Losses have the role `loss`, and each op's backward and the ops in hooks have
/// `backward`. An optimizer's step and an average's update have `optimize`, and its schedule has
/// `lr_schedule`. Messages to parameter servers are `rpc`, and collectives are `dist`.
enum class OpRole { forward, loss, backward, optimize, lr_schedule, rpc, dist };
/// As it is spelled in code: "lr_schedule".
std::string to_string(OpRole role);

namespace detail {

class Replay;
class Watcher;

/// The innermost of the tags that work is filed under. It leads to the others.
struct Label : RefCounted {
  static void destroy(Label* label) noexcept;
};

/// All of the tape's state, and it is per thread. The tape orders nodes and does not own them: a
/// graph is whatever its root reaches.
struct Tracer {
  bool is_recording = true;
  DType autocast_dtype = DType::f32;
  OpRole role = OpRole::forward;
  uint64_t last_trace_id = 0;
  Label* label = nullptr;
  Watcher* watchers = nullptr;
  const Replay* replay = nullptr;  ///< While `recompute` runs a function again.
  /// While `nn::deep_copy` copies members: what a copy of a Variable at that place is to be
  /// instead.
  Variable (*twin_of)(const Variable& original, const void* place) noexcept = nullptr;
};
extern constinit thread_local Tracer tracer;

inline Ref<Label> current_label() {
  return tracer.label == nullptr ? Ref<Label>() : Ref<Label>::share(tracer.label);
}

}  // namespace detail

/// Whether this thread records ops for a backward pass. Each thread starts out doing so.
inline bool is_recording() { return detail::tracer.is_recording; }

/// Turns recording off on this thread while it lives. Like each object that acts while it lives, it
/// needs a name: the statement `NoGrad();` is an Error.
class NoGrad {
 public:
  [[nodiscard]] NoGrad(detail::Statement&& statement = {})
      : named_(statement, "NoGrad"), scope_(detail::tracer.is_recording, false) {}

 private:
  detail::Named named_;
  detail::ScopedValue<bool> scope_;
};

/// Turns recording on on this thread while it lives: inside `NoGrad`, or inside a hook.
class EnableGrad {
 public:
  [[nodiscard]] EnableGrad(detail::Statement&& statement = {})
      : named_(statement, "EnableGrad"), scope_(detail::tracer.is_recording, true) {}

 private:
  detail::Named named_;
  detail::ScopedValue<bool> scope_;
};

/// Gives this thread's ops a role while it lives. Losses, passes and optimizers set their own.
class RoleScope {
 public:
  [[nodiscard]] explicit RoleScope(OpRole role, detail::Statement&& statement = {})
      : named_(statement, "RoleScope"), scope_(detail::tracer.role, role) {}

 private:
  detail::Named named_;
  detail::ScopedValue<OpRole> scope_;
};

}  // namespace reel
