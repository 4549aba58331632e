#include <reel/hooks/gradient_hooks.h>

#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/option_checks.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/logic.h>

namespace reel {
namespace detail {
namespace {

GradientHook multiply(const char* op, double given, double factor) {
  if (!std::isfinite(given)) fail("{}: the factor is {}; it must be finite", op, given);
  return [factor](const Variable& grad) { return grad * factor; };
}

Variable without_non_finite(const Variable& x) { return where(isfinite(x), x, 0); }

}  // namespace
}  // namespace detail

namespace hooks {

GradientHook scale(double factor) { return detail::multiply("hooks::scale", factor, factor); }

GradientHook reverse(double strength) {
  return detail::multiply("hooks::reverse", strength, -strength);
}

GradientHook error_clip(double min, double max) {
  detail::require_bounds("hooks::error_clip", min, max);
  return [min, max](const Variable& grad) {
    return clamp(min <= 0 && 0 <= max ? grad : to_dense(grad), min, max);
  };
}

GradientHook require_finite(std::string name) {
  return [name = std::move(name)](const Variable& grad) {
    if (const detail::Squares squares = detail::squares_of(grad); !squares.is_finite()) {
      detail::fail("hooks::require_finite: {}, {} {}, holds {}", name, grad.dtype(), grad.shape(),
                   squares.is_nan() ? "NaN" : "an infinity");
    }
    return Variable();
  };
}

GradientHook zero_non_finite() {
  return [](const Variable& grad) {
    if (detail::squares_of(grad).is_finite()) return Variable();
    return detail::map_values(grad, detail::without_non_finite);
  };
}

}  // namespace hooks
}  // namespace reel
