#include <reel/optim/sgd_rules.h>

#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/built_in_rule.h>

namespace reel::optim {

using detail::require_decay_rate;
using detail::require_non_negative;

void Momentum::check() const { require_decay_rate(name, "momentum", momentum); }

void LarsMomentum::check() const {
  require_decay_rate(name, "momentum", momentum);
  require_non_negative(name, "lars_coeff", lars_coeff);
  require_non_negative(name, "weight_decay", weight_decay);
  require_non_negative(name, "epsilon", epsilon);
}

LarsMomentum::Constants LarsMomentum::constants(const Step& step) const {
  return Constants{momentum, step.lr, step.decays ? weight_decay : 0, lars_coeff, epsilon}
      .with_norms(step.norms);
}

}  // namespace reel::optim

REEL_SGD_RULES(REEL_DEFINE_UPDATER)
