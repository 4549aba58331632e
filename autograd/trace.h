#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <reel/autograd/tracer.h>
#include <reel/backend/device.h>

// Following what a thread does. Each of these scopes belongs to the thread that made it, and must
// end there. Under them, ops run the same kernels, allocate the same tensors and give the same
// bits.
namespace reel {

namespace detail {
class LabelScope;
class Recorder;
}  // namespace detail

/// Tags this thread's ops while it lives, and their backward ops whenever they run. Scopes nest. By
/// itself it reads no clock, and in a warm step it calls no `malloc`.
///
/// In a build with CUDA, its life is also an NVTX range of that name, for Nsight. That range covers
/// the backward ops only if the pass runs inside the scope.
class TagScope {
 public:
  [[nodiscard]] explicit TagScope(std::string_view tag, detail::Statement&& statement = {});
  ~TagScope();

 private:
  detail::Named named_;
  std::unique_ptr<detail::LabelScope> scope_;
  [[maybe_unused]] uint64_t range_ = 0;
};

/// One op that has run. The ops that it used inside are part of it, and have no records. Nor have
/// the sums of gradients between ops. An op that runs again for `recompute` has the tag
/// "recompute".
///
/// An optimizer's step records "learning_rate", "gradient_norm", "update_norms" for LARS and Lamb,
/// and its update under the rule's name, tagged with the stages that it holds: "clip",
/// "regularization" and "update". The update is one pass, with a record for each set of stages that
/// its parameters have, and those records share its time by their elements. Where a GPU runs a
/// whole step by itself, the norms' records take no time.
struct OpRecord {
  std::string type;  ///< "linear", its backward "linear_grad", or a rule such as "Adam".
  OpRole role;       ///< As it was on that thread when the op ran.
  std::vector<std::string> tags;          ///< Outermost first.
  std::vector<std::string> parameters;    ///< The names of those that it works on.
  double start = 0;                       ///< In seconds since the trace began.
  double seconds = 0;                     ///< How long it took.
  std::vector<std::string> methods = {};  ///< Its kernels, each once, such as "winograd".
  Device device = {};  ///< Whose times these are: the GPU that it gave work to, or else the CPU.
};

/// Records this thread's ops while it lives, in the order in which they ran.
///
/// It does not make a step wait for a GPU. An op that gives a GPU work is timed by two events on
/// the first stream that it uses, so its time includes the host's launches where the GPU has run
/// out of work. It holds those events until the records are read, so read or `clear` a long trace
/// now and then.
class Trace {
 public:
  [[nodiscard]] Trace(detail::Statement&& statement = {});
  ~Trace();

  /// So far. The reference lasts as long as the trace, and later ops add to it. It waits for the
  /// ops on a GPU; later ones have NaN for their times until it is called again.
  const std::vector<OpRecord>& records() const;
  /// Copies of the records that match, in order. They wait likewise.
  std::vector<OpRecord> with_role(OpRole role) const;
  std::vector<OpRecord> with_tag(const std::string& tag) const;
  std::vector<OpRecord> with_parameter(const std::string& name) const;

  /// Drops the records so far and goes on recording. Times still count from its beginning.
  void clear();

 private:
  detail::Named named_;
  std::unique_ptr<detail::Recorder> recorder_;
};

/// While it lives, the first op on this thread whose result or gradient holds a NaN throws an Error
/// that names it and its tags. It reads every result once more, which waits for a GPU.
class DetectAnomalies {
 public:
  [[nodiscard]] DetectAnomalies(detail::Statement&& statement = {});
  ~DetectAnomalies();

 private:
  detail::Named named_;
  std::unique_ptr<detail::Watcher> watcher_;
};

}  // namespace reel
