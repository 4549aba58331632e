#include <reel/optim/muon.h>

#include <algorithm>
#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/fuse.h>
#include <reel/ops/reduce.h>
#include <reel/ops/views.h>
#include <reel/optim/internal/built_in_rule.h>
#include <reel/optim/internal/newton_schulz.h>

namespace reel::optim {
namespace {

double rate_factor(MuonScale scale, const Shape& matrix) {
  const auto rows = static_cast<double>(matrix[0]);
  const auto columns = static_cast<double>(matrix[1]);
  return scale == MuonScale::original ? std::sqrt(std::max(1.0, rows / columns))
                                      : 0.2 * std::sqrt(std::max(rows, columns));
}

}  // namespace

void Muon::check() const {
  detail::require_decay_rate(name, "momentum", momentum);
  detail::require_non_negative(name, "weight_decay", weight_decay);
  detail::require_non_negative(name, "epsilon", epsilon);
  if (ns_steps < 1 || ns_steps > 99)
    detail::fail("{}: ns_steps is {}; it must be from 1 to 99", name, ns_steps);
  for (const double each : ns_coefficients) {
    if (!std::isfinite(each))
      detail::fail("{}: one of ns_coefficients is {}; they must be finite", name, each);
  }
}

std::vector<Slot> Muon::slots(const Shape& shape) {
  if (shape.rank() < 2) {
    detail::fail(
        "{}: got a parameter of shape {}; it takes two axes or more, so give a whole model to "
        "optim::muon_with_adamw",
        name, shape);
  }
  return {{"momentum", shape}};
}

void Muon::update(Variable& p, const Variable& g, std::span<Variable> slots,
                  const Step& step) const {
  if (p.numel() == 0) return;
  Variable direction;
  std::tie(slots[0], direction) = fuse([&](auto before, auto gradient) {
    const auto after = lerp(before, gradient, 1 - momentum);
    return std::pair(after, nesterov ? lerp(gradient, after, momentum) : after);
  })(slots[0], g);

  direction = fuse([&](auto x, auto length) {
    return cast(x / maximum(length, detail::usable_epsilon(epsilon, step.dtype)),
                full_precision ? step.dtype : DType::bf16);
  })(direction, norm(direction));
  const Tensor orthogonal =
      detail::newton_schulz(flatten(direction, 1).value(), ns_coefficients, ns_steps);

  const double kept = step.decays ? 1 - step.lr * weight_decay : 1;
  const double rate =
      step.lr * rate_factor(scale.value_or(MuonScale::original), orthogonal.shape());
  p = fuse([&](auto weight, auto change) {
    return kept * weight - rate * cast(change, step.dtype);
  })(p, orthogonal.reshape(p.shape()));
}

}  // namespace reel::optim
