#include <reel/hooks/forward_hooks.h>

#include <reel/autograd/tracer.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/conversions.h>

namespace reel {

ForwardHook hooks::capture_output(Variable& destination) {
  return [&destination](const Variable& /*input*/, const Variable& output) {
    destination = output;
    return Variable();
  };
}

ForwardHook detail::hook_output_gradient(GradientHook hook) {
  if (!hook) fail("hooks::on_output_gradient: the hook is empty");
  // Shared, so that a hook with state of its own keeps it from call to call.
  return [shared = std::make_shared<GradientHook>(std::move(hook))](const Variable& input,
                                                                    const Variable& output) {
    if (!is_recording() || output.stop_gradient()) return Variable();
    // On a variable that was there before the call, hooks would pile up and see its other uses.
    const bool is_old =
        output.is_leaf() || (input.defined() && &Access::vertex(output) == &Access::vertex(input));
    Variable own = is_old ? clone(output) : output;
    own.register_hook([shared](const Variable& grad) { return (*shared)(grad); });
    return own;
  };
}

}  // namespace reel
