#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

// A schedule is a pure function of n, the number of steps applied so far.
namespace reel::optim {

/// lr decay_rate^(n / decay_steps), with the exponent rounded down for `staircase`.
struct ExponentialDecay {
  double lr;
  int64_t decay_steps;
  double decay_rate;
  bool staircase = false;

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

/// A constant, a schedule above, or any callable from n to a finite rate that is not negative.
class LearningRate {
 public:
  LearningRate(double constant);

  template <class Schedule>
    requires std::is_invocable_r_v<double, const Schedule&, int64_t>
  LearningRate(Schedule schedule) {
    if constexpr (requires { schedule.check(); }) schedule.check();
    schedule_ = std::move(schedule);
  }

  /// Throws if the schedule gives a negative or non-finite rate.
  double at(int64_t n) const;

 private:
  std::function<double(int64_t)> schedule_;
};

}  // namespace reel::optim
