#pragma once

#include <mutex>
#include <string>

#include <reel/autograd/internal/hook_list.h>
#include <reel/autograd/node.h>

namespace reel::detail {

/// All that most vertices never need: attributes, hooks and a stored gradient. Thread-safe, because
/// graphs on several threads may share a leaf.
class Annex : public Attributes {
 public:
  HookList<GradientHook> gradient_hooks;
  HookList<ReduceHook> reduce_hooks;

  Variable stored_gradient();
  /// It must be contiguous, or undefined.
  void replace_stored_gradient(Variable gradient);
  /// All or nothing. Afterwards the stored gradient is contiguous and shares no memory with a
  /// variable that the caller kept.
  void add_to_stored_gradient(Variable gradient);

  /// A node stores its gradient only for as long as the variable that asked for it lives. That
  /// gradient may lead back to the node, which would otherwise be a cycle.
  void retain_for(const VariableImpl& variable) { retainer_.store(&variable); }
  void stop_retaining_for(const VariableImpl& variable);
  bool is_retaining() const { return retainer_.load() != nullptr; }

 private:
  std::mutex mutex_;
  Variable gradient_;
  std::atomic<const VariableImpl*> retainer_ = nullptr;
};

inline Annex* find_annex(const Vertex& vertex) {
  return static_cast<Annex*>(vertex.annex.load(std::memory_order_acquire));
}

/// Makes it on first use.
Annex& annex_of(Vertex& vertex);

/// For error messages: "'fc1.weight'", "the result of exp" or "an unnamed [2, 3] variable".
std::string describe(const Vertex& vertex);
std::string describe(const Variable& variable);

[[noreturn]] void fail_misfit(const char* op, const char* source, const Vertex& vertex,
                              const Tensor& gradient);

/// Throws unless `gradient` has the shape, dtype and device of the variable at `vertex`. `source`
/// says where it came from, as in "a hook".
inline void require_fitting_gradient(const char* op, const char* source, const Vertex& vertex,
                                     const Variable& gradient) {
  const Tensor& value = gradient.value();
  if (value.shape() != shape_at(vertex) || value.dtype() != dtype_at(vertex) ||
      value.device() != device_at(vertex)) {
    fail_misfit(op, source, vertex, value);
  }
}

}  // namespace reel::detail
