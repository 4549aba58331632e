#include <reel/hooks/gradient_hooks.h>

#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/ops/elementwise.h>

namespace reel::hooks {

GradientHook scale(double factor) {
  if (!std::isfinite(factor))
    detail::fail("hooks::scale: the factor is {}; it must be finite", factor);
  return [factor](const Variable& grad) { return grad * factor; };
}

GradientHook error_clip(double min, double max) {
  if (!(min <= max)) {
    detail::fail("hooks::error_clip: the bounds are {} and {}; min must not be above max", min,
                 max);
  }
  return [min, max](const Variable& grad) { return clamp(grad, min, max); };
}

}  // namespace reel::hooks
