#pragma once

#include <reel/tensor/internal/numbers.h>

// The plain numbers that ops bound values of a dtype by, or compare them with.
namespace reel::detail {

/// A bound must fit the dtype, unless it lies so far out that no finite number reaches it.
Scalar lower_bound_for(const char* op, DType dtype, Scalar bound);
Scalar upper_bound_for(const char* op, DType dtype, Scalar bound);
NumberRange clamp_bounds_for(DType dtype, Scalar min, Scalar max);

/// Whether it is to be rounded to the dtype: not if it would turn into another integer, or into 0
/// or an infinity.
bool is_compared_as(DType dtype, Scalar number);

/// Of `softplus`.
void require_usable_beta(double beta);

}  // namespace reel::detail
