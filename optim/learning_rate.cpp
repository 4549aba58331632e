#include <reel/optim/learning_rate.h>

#include <reel/base/internal/option_checks.h>

namespace reel::optim {

LearningRate::LearningRate(double constant)
    : schedule_([constant](int64_t) { return constant; }), constant_(constant) {
  detail::require_non_negative("LearningRate", "the rate", constant);
}

double LearningRate::at(int64_t n) const {
  if (!schedule_) detail::fail("LearningRate: the schedule is an empty function");
  if (n < 0) detail::fail("LearningRate: the number of steps is {}; it must not be negative", n);
  const double rate = schedule_(n);
  if (!detail::is_finite_and_not_negative(rate)) {
    detail::fail(
        "LearningRate: the schedule gives {} after {} steps; a rate must be finite and not "
        "negative",
        rate, n);
  }
  return rate;
}

void LearningRate::list_state(State& state) const {
  if (list_state_) list_state_(state);
}

}  // namespace reel::optim
