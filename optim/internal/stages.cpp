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
  const Regularizer* own = detail::own_regularizer(param);
  return own == nullptr ? Regularizer() : *own;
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

const Regularizer* own_regularizer(const Variable& param) {
  return param.property<Regularizer>(property_key());
}

void set_clip(Stages& stages, const Clip& clip) {
  const auto* by = std::get_if<ClipByValue>(&clip);
  stages.is_clipped = !std::holds_alternative<std::monostate>(clip);
  stages.clamps = by != nullptr;
  stages.min = by == nullptr ? 0 : by->min;
  stages.max = by == nullptr ? 0 : by->max;
}

void set_decay(Stages& stages, const Regularizer& regularizer) {
  const auto* l1 = std::get_if<L1Decay>(&regularizer);
  const auto* l2 = std::get_if<L2Decay>(&regularizer);
  stages.l1_decay = l1 == nullptr ? 0 : l1->coeff;
  stages.l2_decay = l2 == nullptr ? 0 : l2->coeff;
}

bool needs_norms(const Clip& clip) {
  return std::holds_alternative<ClipByNorm>(clip) || std::holds_alternative<ClipByGlobalNorm>(clip);
}

std::array<double, 2> scales_for(double max_norm, long double norm) {
  if (norm <= max_norm) return {1, 1};
  const long double scale = max_norm / norm;
  if (scale >= std::numeric_limits<float>::min()) return {static_cast<double>(scale), 1};
  const auto root = static_cast<double>(std::sqrt(scale));
  return {root, root};
}

Variable clipped(const Variable& gradient, const Stages& stages) {
  if (stages.clamps) return clamp(gradient, stages.min, stages.max);
  if (!stages.is_clipped) return gradient.value().clone();
  const Variable scaled = gradient * stages.scales[0];
  return stages.scales[1] == 1 ? scaled : scaled * stages.scales[1];
}

}  // namespace detail
}  // namespace reel
