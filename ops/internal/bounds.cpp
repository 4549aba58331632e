#include <reel/ops/internal/bounds.h>

#include <cmath>

#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

// A bound such as 1e-12 is there to keep numbers from 0, so f16 must not round it to that.
constexpr double kLeastF16 = 0x1p-24;

}  // namespace

Scalar lower_bound_for(const char* op, DType dtype, Scalar bound) {
  if (dtype == DType::f16 && bound.to_double() > 0 && bound.to_double() < kLeastF16)
    return kLeastF16;
  if (fits(dtype, bound)) return bound;
  const Scalar least = range_of(dtype).least;
  if (!is_less(bound, least)) require_fit(op, dtype, bound);
  return least;
}

Scalar upper_bound_for(const char* op, DType dtype, Scalar bound) {
  if (dtype == DType::f16 && bound.to_double() < 0 && bound.to_double() > -kLeastF16)
    return -kLeastF16;
  if (fits(dtype, bound)) return bound;
  const Scalar greatest = range_of(dtype).greatest;
  if (!is_less(greatest, bound)) require_fit(op, dtype, bound);
  return greatest;
}

NumberRange clamp_bounds_for(DType dtype, Scalar min, Scalar max) {
  if (!(min.to_double() <= max.to_double()) || is_less(max, min))
    fail("clamp: the bounds are {} and {}; min must not be above max", min, max);
  return {lower_bound_for("clamp", dtype, min), upper_bound_for("clamp", dtype, max)};
}

bool is_compared_as(DType dtype, Scalar number) {
  return fits(dtype, number) &&
         (number.to_double() == 0 || rounded_to(dtype, number.to_double()) != 0);
}

void require_usable_beta(double beta) {
  if (beta == 0 || !std::isfinite(beta))
    fail("softplus: beta is {}; it must be finite and not 0", beta);
}

}  // namespace reel::detail
