#include <reel/optim/learning_rate.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <reel/base/internal/option_checks.h>

namespace reel::optim {

using detail::require_non_negative;
using detail::require_positive;

double ExponentialDecay::operator()(int64_t n) const {
  const double periods = static_cast<double>(n) / static_cast<double>(decay_steps);
  return lr * std::pow(decay_rate, staircase ? std::floor(periods) : periods);
}

void ExponentialDecay::check() const {
  require_non_negative("ExponentialDecay", "lr", lr);
  require_positive("ExponentialDecay", "decay_steps", static_cast<double>(decay_steps));
  require_non_negative("ExponentialDecay", "decay_rate", decay_rate);
}

double CosineAnnealing::operator()(int64_t n) const {
  const double done =
      static_cast<double>(std::min(n, total_steps)) / static_cast<double>(total_steps);
  return min_lr + (lr - min_lr) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

void CosineAnnealing::check() const {
  require_non_negative("CosineAnnealing", "lr", lr);
  require_positive("CosineAnnealing", "total_steps", static_cast<double>(total_steps));
  require_non_negative("CosineAnnealing", "min_lr", min_lr);
  if (min_lr > lr)
    detail::fail("CosineAnnealing: min_lr is {}; it must not be above lr, {}", min_lr, lr);
}

LearningRate::LearningRate(double constant) : schedule_([constant](int64_t) { return constant; }) {
  require_non_negative("LearningRate", "the rate", constant);
}

double LearningRate::at(int64_t n) const {
  if (!schedule_) detail::fail("LearningRate: the schedule is an empty function");
  const double rate = schedule_(n);
  if (!detail::is_finite_and_not_negative(rate)) {
    detail::fail(
        "LearningRate: the schedule gives {} after {} steps; a rate must be finite and not "
        "negative",
        rate, n);
  }
  return rate;
}

}  // namespace reel::optim
