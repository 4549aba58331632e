#include <reel/optim/adam_rules.h>

#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/built_in_rule.h>

namespace reel::optim {

using detail::require_decay_rate;
using detail::require_non_negative;
using detail::usable_epsilon;
using detail::usable_root_epsilon;

namespace {

template <class AnyAdam>
void check_moments(const AnyAdam& rule) {
  require_decay_rate(AnyAdam::name, "beta1", rule.beta1);
  require_decay_rate(AnyAdam::name, "beta2", rule.beta2);
  require_non_negative(AnyAdam::name, "epsilon", rule.epsilon);
}

double bias_correction(double beta, const Step& step) {
  return 1 - std::pow(beta, static_cast<double>(step.count));
}

}  // namespace

void Adam::check() const { check_moments(*this); }

Adam::Constants Adam::constants(const Step& step) const {
  const double root = std::sqrt(bias_correction(beta2, step));
  return {.beta1 = beta1,
          .beta2 = beta2,
          .step_size = step.lr * root / bias_correction(beta1, step),
          .epsilon = usable_root_epsilon(epsilon * root, step.dtype),
          .amsgrad = amsgrad};
}

void AdamW::check() const {
  check_moments(*this);
  require_non_negative(name, "weight_decay", weight_decay);
}

AdamW::Constants AdamW::constants(const Step& step) const {
  return {.adam = Adam{beta1, beta2, epsilon, amsgrad}.constants(step),
          .decay = step.decays ? step.lr * weight_decay : 0};
}

void Adamax::check() const { check_moments(*this); }

Adamax::Constants Adamax::constants(const Step& step) const {
  return {.step_size = step.lr / bias_correction(beta1, step),
          .epsilon = usable_epsilon(epsilon, step.dtype)};
}

void Lamb::check() const {
  check_moments(*this);
  require_non_negative(name, "weight_decay", weight_decay);
}

Lamb::Constants Lamb::constants(const Step& step) const {
  const Adam::Constants adam = Adam{beta1, beta2, epsilon}.constants({1, step.count, step.dtype});
  return Constants{adam, step.decays ? weight_decay : 0, step.lr}.with_norms(step.norms);
}

void ScheduleFreeAdamW::check() const {
  check_moments(*this);
  require_non_negative(name, "weight_decay", weight_decay);
  if (beta1 == 0) detail::fail("{}: beta1 is 0; it must be above that, and below 1", name);
}

std::array<double, 2> ScheduleFreeAdamW::totals(const Step& step) {
  const double peak = std::max(step.totals[0], step.lr);
  return {peak, step.totals[1] + peak * peak};
}

ScheduleFreeAdamW::Constants ScheduleFreeAdamW::constants(const Step& step) const {
  const double root = std::sqrt(bias_correction(beta2, step));
  const auto [peak, weights] = step.totals;
  return {.beta2 = beta2,
          .step_size = step.lr * root,
          .epsilon = usable_root_epsilon(epsilon * root, step.dtype),
          .decay = step.decays ? step.lr * weight_decay : 0,
          .beta1 = beta1,
          .share = weights > 0 ? peak * peak / weights : 0};
}

}  // namespace reel::optim

REEL_ADAM_RULES(REEL_DEFINE_UPDATER)
