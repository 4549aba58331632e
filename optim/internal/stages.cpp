#include <reel/optim/internal/stages.h>

#include <reel/base/internal/option_checks.h>

namespace reel {
namespace {

using namespace optim;

template <class Setting>
const std::string& property_key() {
  static const std::string key = std::is_same_v<Setting, Clip> ? "reel.clip" : "reel.regularizer";
  return key;
}

template <class Setting>
void set_own(const char* op, Variable& param, Setting setting) {
  if (!param.defined()) detail::fail("{}: the parameter is an undefined Variable", op);
  detail::check(setting);
  if (std::holds_alternative<std::monostate>(setting)) {
    param.remove_property(property_key<Setting>());
  } else {
    param.set_property(property_key<Setting>(),
                       std::make_shared<const Setting>(std::move(setting)));
  }
}

template <class Setting>
std::shared_ptr<const Setting> own(const Variable& param) {
  const auto* found = param.property<std::shared_ptr<const Setting>>(property_key<Setting>());
  return found == nullptr ? nullptr : *found;
}

}  // namespace

void optim::set_clip(Variable param, Clip clip) { set_own("set_clip", param, std::move(clip)); }

void optim::set_regularizer(Variable param, Regularizer regularizer) {
  set_own("set_regularizer", param, std::move(regularizer));
}

const Clip optim::clip_of(const Variable& param) {  // NOLINT(*-const-return-type)
  const auto found = own<Clip>(param);
  return found ? *found : Clip();
}

const Regularizer optim::regularizer_of(const Variable& param) {  // NOLINT(*-const-return-type)
  const auto found = own<Regularizer>(param);
  return found ? *found : Regularizer();
}

namespace detail {

void check(const Clip& clip) {
  if (const auto* by = std::get_if<ClipByValue>(&clip))
    require_bounds("ClipByValue", by->min, by->max);
  if (const auto* by = std::get_if<ClipByNorm>(&clip))
    require_positive("ClipByNorm", "max_norm", by->max_norm);
  if (const auto* by = std::get_if<ClipByGlobalNorm>(&clip)) {
    require_positive("ClipByGlobalNorm", "max_norm", by->max_norm);
  }
  if (const auto* custom = std::get_if<CustomClip>(&clip)) {
    if (!custom->apply) fail("CustomClip: its function is empty");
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

std::shared_ptr<const Clip> own_clip(const Variable& param) { return own<Clip>(param); }

std::shared_ptr<const Regularizer> own_regularizer(const Variable& param) {
  return own<Regularizer>(param);
}

}  // namespace detail
}  // namespace reel
