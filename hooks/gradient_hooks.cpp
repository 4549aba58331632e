#include <reel/hooks/gradient_hooks.h>

#include <cmath>

#include <reel/autograd/internal/primitives.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/option_checks.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/formula.h>

namespace reel {
namespace detail {
namespace {

// Element-wise ops take no f16 or bf16.
Variable in_full_precision(const Variable& grad, const auto& function) {
  return cast(function(cast(grad, widened(grad.dtype()))), grad.dtype());
}

GradientHook multiply(const char* op, double given, double factor) {
  if (!std::isfinite(given)) fail("{}: the factor is {}; it must be finite", op, given);
  return [factor](const Variable& grad) {
    return in_full_precision(grad, [&](const Variable& x) { return x * factor; });
  };
}

Variable without_non_finite(const Variable& x) { return zero_where(is_nan(x * 0), x); }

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
    return detail::in_full_precision(min <= 0 && 0 <= max ? grad : to_dense(grad),
                                     [&](const Variable& x) { return clamp(x, min, max); });
  };
}

GradientHook require_finite(std::string name) {
  return [name = std::move(name)](const Variable& grad) {
    if (const long double squares = detail::squares_of(grad); !std::isfinite(squares)) {
      detail::fail("hooks::require_finite: {}, {} {}, holds {}", name, grad.dtype(), grad.shape(),
                   std::isnan(squares) ? "NaN" : "an infinity");
    }
    return Variable();
  };
}

GradientHook zero_non_finite() {
  return [](const Variable& grad) {
    if (std::isfinite(detail::squares_of(grad))) return Variable();
    return detail::in_full_precision(
        grad, [](const Variable& x) { return detail::map_values(x, detail::without_non_finite); });
  };
}

}  // namespace hooks
}  // namespace reel
