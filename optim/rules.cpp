#include <reel/optim/rules.h>

#include <algorithm>
#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/fused_update.h>

namespace reel::optim {
namespace {

// A denormal sum of squares is flushed to zero while the gradient is not, so epsilon must be able
// to stand in for its root.
double usable(double epsilon, DType dtype) {
  return std::max(epsilon, dtype == DType::f32 ? 0x1p-63 : 0x1p-511);
}

}  // namespace

void Momentum::check() const { detail::require_decay_rate(name, "momentum", momentum); }

void Adagrad::check() const {
  detail::require_non_negative(name, "epsilon", epsilon);
  detail::require_non_negative(name, "initial_accumulator", initial_accumulator);
}

Adagrad::Constants Adagrad::constants(const Step& step) const {
  return {.lr = step.lr, .epsilon = usable(epsilon, step.dtype)};
}

void Adam::check() const {
  detail::require_decay_rate(name, "beta1", beta1);
  detail::require_decay_rate(name, "beta2", beta2);
  detail::require_non_negative(name, "epsilon", epsilon);
}

Adam::Constants Adam::constants(const Step& step) const {
  const auto count = static_cast<double>(step.count);
  const double root = std::sqrt(1 - std::pow(beta2, count));
  return {.step_size = step.lr * root / (1 - std::pow(beta1, count)),
          .epsilon = usable(epsilon * root, step.dtype)};
}

}  // namespace reel::optim

namespace reel::detail {

template std::unique_ptr<Updater> make_updater(const optim::SGD&);
template std::unique_ptr<Updater> make_updater(const optim::Momentum&);
template std::unique_ptr<Updater> make_updater(const optim::Adagrad&);
template std::unique_ptr<Updater> make_updater(const optim::Adam&);

}  // namespace reel::detail
