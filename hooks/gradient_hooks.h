#pragma once

#include <reel/autograd/variable.h>

// Ready-made hooks for `Variable::register_hook`.
namespace reel::hooks {

/// Multiplies the gradient by a finite factor. A negative one reverses it.
GradientHook scale(double factor);

/// Clamps each element of the gradient to [min, max], during backward.
GradientHook error_clip(double min, double max);

}  // namespace reel::hooks
