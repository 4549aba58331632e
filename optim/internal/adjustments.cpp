#include <reel/optim/internal/adjustments.h>

#include <reel/autograd/internal/annex.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/stages.h>

namespace reel::detail {
namespace {

// A file cannot hold a function, so one that says so takes its place until the program gives it.
[[noreturn]] void fail_lost_function(const char* call, const std::string& what) {
  fail(
      "Optimizer: before the loaded checkpoint was saved, {} set {}, which a file cannot hold; "
      "call it again",
      call, what);
}

optim::GradientFunction lost_function(const char* call, const Variable& param) {
  return [call, what = "a function for " + describe(param)](const Variable& /*param*/,
                                                            const Variable& /*grad*/) -> Variable {
    fail_lost_function(call, what);
  };
}

// A clip or a regularizer as a file holds it. `kind` is its index in its variant.
struct Stage {
  int kind = 0;
  double first = 0, second = 0;
  std::string group = {};
};

Stage stage_of(const optim::Clip& clip) {
  const auto kind = static_cast<int>(clip.index());
  if (const auto* by = std::get_if<optim::ClipByValue>(&clip)) return {kind, by->min, by->max};
  if (const auto* by = std::get_if<optim::ClipByNorm>(&clip)) return {kind, by->max_norm};
  if (const auto* by = std::get_if<optim::ClipByGlobalNorm>(&clip))
    return {kind, by->max_norm, 0, by->group};
  return {kind};
}

Stage stage_of(const optim::Regularizer& regularizer) {
  const auto kind = static_cast<int>(regularizer.index());
  if (const auto* l1 = std::get_if<optim::L1Decay>(&regularizer)) return {kind, l1->coeff};
  if (const auto* l2 = std::get_if<optim::L2Decay>(&regularizer)) return {kind, l2->coeff};
  return {kind};
}

optim::Clip from_stage(const Stage& stage, const optim::Clip& present, const Variable& param) {
  switch (stage.kind) {
    case 0: return {};
    case 1: return optim::ClipByValue{stage.first, stage.second};
    case 2: return optim::ClipByNorm{stage.first};
    case 3: return optim::ClipByGlobalNorm{stage.first, stage.group};
    default:
      if (std::holds_alternative<optim::CustomClip>(present)) return present;
      return optim::CustomClip{lost_function("set_clip", param)};
  }
}

optim::Regularizer from_stage(const Stage& stage, const optim::Regularizer& present,
                              const Variable& param) {
  switch (stage.kind) {
    case 0: return {};
    case 1: return optim::L1Decay{stage.first};
    case 2: return optim::L2Decay{stage.first};
    default:
      if (std::holds_alternative<optim::CustomRegularizer>(present)) return present;
      return optim::CustomRegularizer{lost_function("set_regularizer", param)};
  }
}

template <class Setting>
void list_stage(State& state, const Variable& param, const Setting& present,
                void (*set)(Variable, Setting)) {
  const auto stage = std::make_shared<Stage>(stage_of(present));
  check(from_stage({state.add("kind", stage->kind, 0, std::variant_size_v<Setting> - 1),
                    state.add("first", stage->first), state.add("second", stage->second)},
                   present, param));
  state.add("group", stage->group);
  state.on_load([=] { set(param, from_stage(*stage, present, param)); });
}

}  // namespace

void RateAdjustment::set(optim::LearningRate& lr, const optim::LearningRate& to, bool has_begun) {
  if (has_begun && !at_start_) at_start_ = lr;
  lr = to;
  is_set_ = true;
}

void RateAdjustment::list_state(State& state, size_t group, optim::LearningRate& lr) {
  const std::string number = std::to_string(group);
  const bool has_set_schedule = is_set_ && !lr.constant();
  if (state.holds("set_lr." + number, is_set_ && !has_set_schedule)) {
    const auto rate = std::make_shared<double>(lr.constant().value_or(0));
    state.add_whole("set_lr", [&] {
      state.add(number, *rate, 0, std::numeric_limits<double>::max());
      state.on_load([this, &lr, rate] { set(lr, *rate, /*has_begun=*/true); });
    });
  } else if (state.holds("set_schedule." + number, has_set_schedule)) {
    state.add_any("set_schedule." + number, Tensor::ones({}, DType::i64, Device::cpu()),
                  [](const Tensor& /*any*/) { return true; });
    if (has_set_schedule) return state.add("lr." + number, lr);
    const auto lost = [number](int64_t /*n*/) -> double {
      fail_lost_function("set_learning_rate", "a schedule for group " + number);
    };
    state.on_load([this, &lr, lost] { set(lr, lost, /*has_begun=*/true); });
  } else if (at_start_ && state.holds("steps", /*is_needed=*/false)) {  // From before it was set.
    state.add("lr." + number, *at_start_);
    state.on_load([this, &lr] {
      lr = at_start_.value();
      *this = {};
    });
  } else {
    state.add("lr." + number, lr);
  }
}

void ParameterAdjustments::begin(const Variable& param) {
  if (std::exchange(has_begun_, true)) return;
  const Attributes& now = param.attributes();
  start_ = {now.trainable, now.need_clip, now.lr_scale, own_clip(param), own_regularizer(param)};
}

void ParameterAdjustments::list_state(State& state, const Variable& param) {
  // `list` adds the name, or else what `name + inner` is a part of.
  const auto if_changed = [&](const std::string& name, const char* inner, auto& start,
                              const auto& now, FunctionRef<void()> list) {
    if (!state.holds(name + inner, has_begun_ && start != now)) return;
    state.add_whole(name, [&] {
      list();
      state.on_load([&start] { start.reset(); });
    });
  };
  Attributes& now = annex_of(Access::vertex(param));
  if_changed("trainable", "", start_.trainable, now.trainable,
             [&] { state.add("", now.trainable); });
  if_changed("need_clip", "", start_.need_clip, now.need_clip,
             [&] { state.add("", now.need_clip); });
  if_changed("lr_scale", "", start_.lr_scale, now.lr_scale, [&] { state.add("", now.lr_scale); });
  if_changed("clip", ".kind", start_.clip, own_clip(param),
             [&] { list_stage(state, param, optim::clip_of(param), optim::set_clip); });
  if_changed("regularizer", ".kind", start_.regularizer, own_regularizer(param), [&] {
    list_stage(state, param, optim::regularizer_of(param), optim::set_regularizer);
  });
}

}  // namespace reel::detail
