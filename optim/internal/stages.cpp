#include <reel/optim/internal/stages.h>

#include <cmath>
#include <limits>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>

namespace reel {
namespace {

const std::string& property_key() {
  static const std::string key = "reel.regularizer";
  return key;
}

// Two factors whose product is `scale`, and that are not denormal where it would be.
std::array<double, 2> split(long double scale) {
  if (scale >= std::numeric_limits<float>::min()) return {static_cast<double>(scale), 1};
  const auto root = static_cast<double>(std::sqrt(scale));
  return {root, root};
}

}  // namespace

void optim::set_regularizer(Variable param, Regularizer regularizer) {
  if (!param.defined()) detail::fail("set_regularizer: the parameter is an undefined Variable");
  detail::check(regularizer);
  if (std::holds_alternative<std::monostate>(regularizer)) {
    param.remove_property(property_key());
  } else {
    param.set_property(property_key(), std::move(regularizer));
  }
}

optim::Regularizer optim::regularizer_of(const Variable& param) {
  return detail::regularizer_for(param, {});
}

namespace detail {

using namespace optim;

void check(const Clip& clip) {
  if (const auto* by = std::get_if<ClipByValue>(&clip))
    require_bounds("ClipByValue", by->min, by->max);
  if (const auto* by = std::get_if<ClipByNorm>(&clip))
    require_positive("ClipByNorm", "max_norm", by->max_norm);
  if (const auto* by = std::get_if<ClipByGlobalNorm>(&clip)) {
    require_positive("ClipByGlobalNorm", "max_norm", by->max_norm);
  }
}

void check(const Regularizer& regularizer) {
  if (const auto* l1 = std::get_if<L1Decay>(&regularizer))
    require_non_negative("L1Decay", "coeff", l1->coeff);
  if (const auto* l2 = std::get_if<L2Decay>(&regularizer))
    require_non_negative("L2Decay", "coeff", l2->coeff);
  if (const auto* custom = std::get_if<CustomRegularizer>(&regularizer)) {
    if (!custom->apply) fail("CustomRegularizer: its function is empty");
  }
}

const Regularizer& regularizer_for(const Variable& param, const Regularizer& fallback) {
  const auto* own = param.property<Regularizer>(property_key());
  return own == nullptr ? fallback : *own;
}

Stages stages_of(const Clip& clip, const Regularizer& regularizer) {
  Stages stages{.is_clipped = !std::holds_alternative<std::monostate>(clip)};
  if (const auto* by = std::get_if<ClipByValue>(&clip)) {
    stages.clamps = true;
    stages.min = by->min;
    stages.max = by->max;
  }
  if (const auto* decay = std::get_if<L1Decay>(&regularizer)) stages.l1_decay = decay->coeff;
  if (const auto* decay = std::get_if<L2Decay>(&regularizer)) stages.l2_decay = decay->coeff;
  return stages;
}

bool needs_norms(const Clip& clip) {
  return std::holds_alternative<ClipByNorm>(clip) || std::holds_alternative<ClipByGlobalNorm>(clip);
}

void clip_by_norm(Stages& stages, const Clip& clip, long double squares, long double global_norm) {
  const auto limit = [&](double max_norm, long double actual) {
    if (stages.is_clipped && actual > max_norm) stages.scales = split(max_norm / actual);
  };
  if (const auto* by = std::get_if<ClipByNorm>(&clip)) limit(by->max_norm, std::sqrt(squares));
  if (const auto* by = std::get_if<ClipByGlobalNorm>(&clip)) limit(by->max_norm, global_norm);
}

Variable clipped(const Variable& gradient, const Stages& stages) {
  if (stages.clamps) return clamp(gradient, stages.min, stages.max);
  if (!stages.is_clipped) return gradient.value().clone();
  const Variable scaled = gradient * stages.scales[0];
  return stages.scales[1] == 1 ? scaled : scaled * stages.scales[1];
}

}  // namespace detail
}  // namespace reel
