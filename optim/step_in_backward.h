#pragma once

#include <cstdint>
#include <memory>

#include <reel/optim/optimizer.h>

namespace reel::detail {

/// The key of a property, a `std::weak_ptr<const void>`. While that is alive the parameter's
/// gradient is final only at the end of a pass, so a StepInBackward refuses it.
inline constexpr const char* kAveragedAtEndOfPass = "reel.averaged";

}  // namespace reel::detail

namespace reel::optim {

/// While it lives, backward passes run the optimizer: each parameter is updated as soon as its
/// gradient is complete and no other handle or view sees its memory, and that gradient is freed.
/// The results are those of `step()` and
/// `clear_grad()` after the pass, which must not be called. Passes are for one thread at a time.
///
/// If a pass throws, the parameters that it had completed stay updated.
class StepInBackward {
 public:
  /// Steps in every `every`-th pass that reaches one of its parameters, on the sum of their
  /// gradients. Throws for a clip by global norm or `OnNonFinite::skip`: they need all gradients.
  [[nodiscard]] explicit StepInBackward(Optimizer& optimizer, int64_t every = 1);
  StepInBackward(const StepInBackward&) = delete;
  StepInBackward& operator=(const StepInBackward&) = delete;
  /// Leaves the gradients of pending passes stored.
  ~StepInBackward();

  /// Passes since the last step.
  int64_t pending_passes() const;
  /// Steps on those now, if there are any, as at the end of an epoch or before a checkpoint.
  void flush();

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace reel::optim
