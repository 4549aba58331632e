#include <reel/nn/layer.h>

#include <reel/autograd/internal/hook_list.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/nn/internal/call_hook.h>
#include <reel/ops/conversions.h>

namespace reel::detail {
constinit thread_local const CallHook* call_hook = nullptr;
}

namespace reel::nn {
namespace {

Variable forward_in_sight(Layer& layer, const Variable& x) {
  Variable output = layer.forward(x);
  if (detail::call_hook != nullptr) (*detail::call_hook)(layer, x, output);
  return output;
}

}  // namespace

struct Layer::Hooks {
  detail::HookList<PreHook> before;
  detail::HookList<ForwardHook> after;
};

Layer::Layer() = default;
Layer::Layer(Layer&& other) noexcept(false) = default;
Layer& Layer::operator=(Layer&& other) noexcept(false) = default;

Layer::Layer(Layer& other) : Module(other) {
  if (other.hooks_ == nullptr ||
      (other.hooks_->before.is_empty() && other.hooks_->after.is_empty()))
    return;
  detail::fail(
      "deep_copy: a {} has a forward hook, which may refer to the original; register hooks after "
      "the copy is made, or remove them first",
      detail::plain_name_of(typeid(other)));
}

Layer::~Layer() = default;

Variable Layer::operator()(const Variable& x) {
  // Ids stay where they are: on the CPU they are checked at once.
  if (x.defined() && x.device() == Device::cpu() && x.device() != device() &&
      is_floating(x.dtype()))
    return (*this)(reel::to(x, device()));
  Variable output;
  run_as_part(
      [&] { output = hooks_ == nullptr ? forward_in_sight(*this, x) : forward_between_hooks(x); });
  return output;
}

Variable Layer::forward_between_hooks(Variable input) {
  const auto replace = [](Variable& value, Variable replacement) {
    if (replacement.defined()) value = std::move(replacement);
  };
  run_outside_any(
      [&] { hooks_->before.for_each([&](const PreHook& hook) { replace(input, hook(input)); }); });
  Variable output = forward_in_sight(*this, input);
  run_outside_any([&] {
    hooks_->after.for_each([&](const ForwardHook& hook) { replace(output, hook(input, output)); });
  });
  return output;
}

HookHandle Layer::add_pre_hook(PreHook hook) {
  if (!hook) detail::fail("register_forward_pre_hook: the hook is empty");
  return hooks().before.add(std::move(hook));
}

HookHandle Layer::add_hook(ForwardHook hook) {
  if (!hook) detail::fail("register_forward_hook: the hook is empty");
  return hooks().after.add(std::move(hook));
}

Layer::Hooks& Layer::hooks() {
  if (hooks_ == nullptr) hooks_ = std::make_unique<Hooks>();
  return *hooks_;
}

}  // namespace reel::nn
