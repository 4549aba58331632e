#include <reel/optim/adafactor.h>

#include <algorithm>
#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/fuse.h>
#include <reel/ops/reduce.h>
#include <reel/optim/internal/built_in_rule.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::optim {
namespace {

// Moves the means of g^2 on by `weight`, and returns g over the root of what they estimate.
Variable over_running_root(const Variable& g, std::span<Variable> means, double weight,
                           double epsilon) {
  const double least_root = detail::usable_root_epsilon(epsilon, g.dtype());
  const auto over_root = fuse([&](auto x, auto... factors) {
    return x / sqrt(maximum((factors * ...), least_root * least_root));
  });
  // Of that many squares, whose norm is `length`.
  const auto take_in = fuse([&](auto average, auto length, int64_t count) {
    return lerp(average, length / count * length, weight);
  });
  if (g.rank() < 2) {
    means[0] = take_in(means[0], g, 1);
    return over_root(g, means[0]);
  }
  means[0] = take_in(means[0], norm(g, -1, true), g.shape()[-1]);
  means[1] = take_in(means[1], norm(g, -2, true), g.shape()[-2]);
  const Variable of_all =
      maximum(mean(means[0], -2, true), detail::usable_epsilon(epsilon, g.dtype()));
  return over_root(g, means[0] / of_all, means[1]);
}

}  // namespace

void Adafactor::check() const {
  if (!detail::is_finite_and_not_negative(-beta2_decay))
    detail::fail("{}: beta2_decay is {}; it must be finite and not positive", name, beta2_decay);
  detail::require_non_negative(name, "epsilon1", epsilon1.value_or(0));
  detail::require_non_negative(name, "epsilon2", epsilon2);
  if (!(clip_threshold >= 1))
    detail::fail("{}: clip_threshold is {}; it must be at least 1", name, clip_threshold);
  detail::require_non_negative(name, "weight_decay", weight_decay);
}

std::vector<Slot> Adafactor::slots(const Shape& shape) {
  if (shape.rank() < 2) return {{"variance", shape}};
  return {{"row_variance", detail::resized(shape, -1, 1)},
          {"column_variance", detail::resized(shape, -2, 1)}};
}

void Adafactor::update(Variable& p, const Variable& g, std::span<Variable> slots,
                       const Step& step) const {
  if (p.numel() == 0) return;
  const auto count = static_cast<double>(step.count);
  const Variable direction =
      over_running_root(g, slots, std::pow(count, beta2_decay),
                        epsilon1.value_or(step.dtype == DType::f32 ? 0x1p-23 : 0x1p-52));

  const Variable rate = fuse([&](auto of_p, auto of_direction) {
    const double root = std::sqrt(static_cast<double>(p.numel()));
    return std::min(step.lr, 1 / std::sqrt(count)) * maximum(of_p / root, epsilon2) /
           maximum(of_direction / (root * clip_threshold), 1);
  })(norm(p), norm(direction));
  const double kept = step.decays ? 1 - step.lr * weight_decay : 1;
  p = fuse([&](auto weight, auto size, auto change) { return kept * weight - size * change; })(
      p, rate, direction);
}

}  // namespace reel::optim
