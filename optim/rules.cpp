#include <reel/optim/rules.h>

#include <algorithm>
#include <cmath>

#include <reel/base/internal/option_checks.h>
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
  // A denormal v is flushed to zero while m is not, so epsilon must be able to stand in for its
  // root.
  const double least = step.dtype == DType::f32 ? 0x1p-63 : 0x1p-511;
  return {.step_size = step.lr * root / (1 - std::pow(beta1, count)),
          .epsilon = std::max(epsilon * root, least)};
}

}  // namespace reel::optim

namespace reel::detail {

template std::unique_ptr<Updater> make_updater(const optim::SGD&);
template std::unique_ptr<Updater> make_updater(const optim::Momentum&);
template std::unique_ptr<Updater> make_updater(const optim::Adam&);

}  // namespace reel::detail
