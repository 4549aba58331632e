#pragma once

// Ready-made hooks for `nn::Layer::register_forward_hook`.

#include <reel/autograd/variable.h>

namespace reel::detail {
ForwardHook hook_output_gradient(GradientHook hook);
}  // namespace reel::detail

namespace reel::hooks {

/// Keeps the layer's latest output in `destination`, which must outlive the hook.
ForwardHook capture_output(Variable& destination);

/// Gives each output to a hook that was made for gradients, such as `Statistics`.
template <std::invocable<const Variable&> Hook>
ForwardHook on_output(Hook hook) {
  return [call = detail::as_hook<const Variable&>(std::move(hook))](
             const Variable& /*input*/, const Variable& output) { return call(output); };
}

/// Registers the hook on each output that needs a gradient.
template <std::invocable<const Variable&> Hook>
ForwardHook on_output_gradient(Hook hook) {
  return detail::hook_output_gradient(detail::as_hook<const Variable&>(std::move(hook)));
}

}  // namespace reel::hooks
