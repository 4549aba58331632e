#pragma once

#include <cstdint>
#include <memory>

#include <reel/base/named.h>
#include <reel/optim/optimizer.h>

namespace reel::optim {

/// While it lives, backward passes run the optimizer: each parameter is updated as soon as its
/// gradient is complete and no other handle or view sees its memory, and that gradient is freed.
/// One that is still seen, as by `recompute`, waits at most until the end of the pass. The results
/// are those of `step()` and `clear_grad()` after the pass, which must not be called. Passes are
/// for one thread at a time.
///
/// If a pass throws, the parameters that it had completed stay updated.
class StepInBackward {
 public:
  /// Steps in every `every`-th pass that reaches one of its parameters, on the sum of their
  /// gradients. Throws for a clip by global norm or `OnNonFinite::skip`: they need all gradients.
  /// Summing passes keeps the gradients between them, which gives up most of the saving.
  [[nodiscard]] explicit StepInBackward(Optimizer& optimizer, int64_t every = 1,
                                        detail::Statement&& statement = {});
  StepInBackward(const StepInBackward&) = delete;
  StepInBackward& operator=(const StepInBackward&) = delete;
  /// Leaves the gradients of pending passes stored.
  ~StepInBackward();

  /// Passes since the last step.
  int64_t pending_passes() const;
  /// Steps on those now, if there are any, as at the end of an epoch.
  void flush();

 private:
  class Impl;
  detail::Named named_;
  std::shared_ptr<Impl> impl_;
};

}  // namespace reel::optim
