#pragma once

#include <cstdint>
#include <memory>

#include <reel/autograd/state.h>

namespace reel::optim {

/// As for PyTorch's ReduceLROnPlateau. But here a relative threshold is also right for a negative
/// metric.
struct PlateauOptions {
  double lr;              ///< The rate that it starts at.
  double factor = 0.1;    ///< What a reduction multiplies the rate by, in [0, 1).
  int64_t patience = 10;  ///< Observations without improvement that it lets pass.
  /// The least improvement that counts.
  double threshold = 1e-4;
  bool threshold_is_relative = true;  ///< A share of the best value's size, or else an amount.
  bool maximize = false;              ///< Whether a larger metric is better.
  int64_t cooldown = 0;  ///< Observations after a reduction that do not count against the patience.
  double min_lr = 0;     ///< The rate never falls below this.
  double epsilon = 1e-8;  ///< A reduction by no more than this is not made.
};

/// A schedule that lowers the rate when a metric stops improving. It is a handle: give the
/// optimizer a copy, and call `observe` on yours. The optimizer's checkpoints hold its state,
/// unless it is inside a lambda: then add it to the checkpoint too.
class ReduceOnPlateau {
 public:
  explicit ReduceOnPlateau(const PlateauOptions& options);
  // No move, which would leave it empty.
  ReduceOnPlateau(const ReduceOnPlateau&) = default;
  ReduceOnPlateau& operator=(const ReduceOnPlateau&) = default;

  /// Returns whether it lowered the rate. NaN is no improvement.
  bool observe(double metric);

  /// The present rate, whatever n is.
  double operator()(int64_t n) const;
  /// The best metric so far, and its counts.
  void list_state(State& state) const;

 private:
  struct Progress {
    double best;
    int64_t bad_observations = 0, cooldown_left = 0, reductions = 0;
  };

  bool improves(double metric) const;
  double rate_after(double reductions) const;

  PlateauOptions options_;
  std::shared_ptr<Progress> progress_;
};

}  // namespace reel::optim
