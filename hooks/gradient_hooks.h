#pragma once

// Ready-made hooks for `Variable::register_hook`. They take dense and sparse gradients of any float
// dtype.

#include <string>

#include <reel/autograd/variable.h>

namespace reel::hooks {

/// Multiplies the gradient by a finite factor.
GradientHook scale(double factor);

/// Multiplies it by -strength: the gradient reversal of adversarial training.
GradientHook reverse(double strength = 1);

/// Clamps each element to [min, max]. A sparse gradient turns dense unless the bounds span 0.
GradientHook error_clip(double min, double max);

/// Throws at a NaN or an infinity, before it is stored or passed on. The error calls it `name`.
GradientHook require_finite(std::string name);

/// Replaces each NaN and infinity by zero.
GradientHook zero_non_finite();

}  // namespace reel::hooks
