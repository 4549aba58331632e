#pragma once

#include <cstdint>
#include <vector>

#include <reel/optim/learning_rate.h>

// A schedule is a pure function of n, the number of steps applied so far: `schedule(n)` is the
// rate. Its `check()` throws for bad settings, and a LearningRate that is made from it calls that.
namespace reel::optim {

/// values[i] for the first i with n < boundaries[i], and else the last value. The boundaries
/// ascend, and there is one value more.
struct PiecewiseDecay {
  std::vector<int64_t> boundaries;
  std::vector<double> values;

  double operator()(int64_t n) const;
  void check() const;
};

/// lr decay_rate^x, where x is n / decay_steps, rounded down for `staircase`.
struct ExponentialDecay {
  double lr;
  int64_t decay_steps;
  double decay_rate;
  bool staircase = false;

  double operator()(int64_t n) const;
  void check() const;
};

/// lr exp(-decay_rate x), where x is n / decay_steps, rounded down for `staircase`.
struct NaturalExpDecay {
  double lr;
  int64_t decay_steps;
  double decay_rate;
  bool staircase = false;

  double operator()(int64_t n) const;
  void check() const;
};

/// lr / (1 + decay_rate x), where x is n / decay_steps, rounded down for `staircase`.
struct InverseTimeDecay {
  double lr;
  int64_t decay_steps;
  double decay_rate;
  bool staircase = false;

  double operator()(int64_t n) const;
  void check() const;
};

/// (lr - end_lr) (1 - n / decay_steps)^power + end_lr, and end_lr from then on. With `cycle`,
/// decay_steps is stretched instead, to its first multiple that is not below n.
struct PolynomialDecay {
  double lr;
  int64_t decay_steps;
  double end_lr = 1e-4, power = 1;
  bool cycle = false;

  double operator()(int64_t n) const;
  void check() const;
};

/// lr (1 + cos(pi epoch / epochs)) / 2, in whole epochs of `steps_per_epoch`. Past the last one it
/// rises again.
struct CosineDecay {
  double lr;
  int64_t steps_per_epoch, epochs;

  double operator()(int64_t n) const;
  void check() const;
};

/// Half a cosine from lr down to min_lr at total_steps, and min_lr from then on.
struct CosineAnnealing {
  double lr;
  int64_t total_steps;
  double min_lr = 0;

  double operator()(int64_t n) const;
  void check() const;
};

/// The Transformer's: lr d_model^-0.5 min(k^-0.5, k warmup_steps^-1.5), where k is n + 1.
struct NoamDecay {
  int64_t d_model, warmup_steps;
  double lr = 1;

  double operator()(int64_t n) const;
  void check() const;
};

/// A straight line over `warmup_steps` from start_lr to the first value of `then`, which takes over
/// from its own step 0.
struct LinearWarmup {
  int64_t warmup_steps;
  LearningRate then;
  double start_lr = 0;

  double operator()(int64_t n) const;
  void check() const;
  /// That of `then`.
  void list_state(State& state) const { then.list_state(state); }
};

/// Smith and Topin's policy, with PyTorch's rates: up from max_lr / div_factor to max_lr, then down
/// to the first rate over final_div_factor, where it stays. It leaves the momentum alone.
struct OneCycle {
  double max_lr;
  int64_t total_steps;     ///< Of the whole cycle.
  double pct_start = 0.3;  ///< The share of the steps that rise.
  double div_factor = 25, final_div_factor = 1e4;
  bool linear = false;       ///< Straight lines, in place of half cosines.
  bool three_phase = false;  ///< Falls back to the first rate as fast as it rose, and then on.

  double operator()(int64_t n) const;
  void check() const;
};

}  // namespace reel::optim
