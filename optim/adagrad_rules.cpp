#include <reel/optim/adagrad_rules.h>

#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/built_in_rule.h>

namespace reel::optim {

using detail::require_decay_rate;
using detail::require_non_negative;
using detail::usable_epsilon;
using detail::usable_root_epsilon;

void Adagrad::check() const {
  require_non_negative(name, "epsilon", epsilon);
  require_non_negative(name, "initial_accumulator", initial_accumulator);
}

Adagrad::Constants Adagrad::constants(const Step& step) const {
  return {.lr = step.lr, .epsilon = usable_root_epsilon(epsilon, step.dtype)};
}

void DecayedAdagrad::check() const {
  require_decay_rate(name, "decay", decay);
  require_non_negative(name, "epsilon", epsilon);
}

Adagrad::Constants DecayedAdagrad::constants(const Step& step) const {
  return Adagrad{.epsilon = epsilon}.constants(step);
}

void Adadelta::check() const {
  require_decay_rate(name, "rho", rho);
  require_non_negative(name, "epsilon", epsilon);
}

Adagrad::Constants Adadelta::constants(const Step& step) const {
  return {.lr = step.lr, .epsilon = usable_epsilon(epsilon, step.dtype)};
}

void RMSProp::check() const {
  require_decay_rate(name, "rho", rho);
  require_non_negative(name, "epsilon", epsilon);
  require_decay_rate(name, "momentum", momentum);
}

Adagrad::Constants RMSProp::constants(const Step& step) const {
  return {.lr = step.lr, .epsilon = usable_epsilon(epsilon, step.dtype)};
}

void Ftrl::check() const {
  require_non_negative(name, "l1", l1);
  require_non_negative(name, "l2", l2);
  if (!detail::is_finite_and_not_negative(-lr_power)) {
    detail::fail("Ftrl: lr_power is {}; it must be finite and not positive", lr_power);
  }
}

}  // namespace reel::optim

REEL_ADAGRAD_RULES(REEL_DEFINE_UPDATER)
