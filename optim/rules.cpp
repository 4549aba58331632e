#include <reel/optim/rules.h>

#include <cmath>

#include <reel/optim/internal/checks.h>
#include <reel/optim/internal/fused_update.h>

namespace reel::optim {

void Momentum::check() const { detail::require_decay_rate(name, "momentum", momentum); }

void Adam::check() const {
  detail::require_decay_rate(name, "beta1", beta1);
  detail::require_decay_rate(name, "beta2", beta2);
  detail::require_non_negative(name, "epsilon", epsilon);
}

Adam::Constants Adam::constants(const Step& step) const {
  const auto count = static_cast<double>(step.count);
  const double root = std::sqrt(1 - std::pow(beta2, count));
  return {.step_size = step.lr * root / (1 - std::pow(beta1, count)), .epsilon = epsilon * root};
}

}  // namespace reel::optim

namespace reel::detail {

template std::unique_ptr<Updater> make_updater(const optim::SGD&);
template std::unique_ptr<Updater> make_updater(const optim::Momentum&);
template std::unique_ptr<Updater> make_updater(const optim::Adam&);

}  // namespace reel::detail
