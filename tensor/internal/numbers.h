#pragma once

#include <cfloat>
#include <cmath>

#include <reel/tensor/tensor.h>

// Which plain numbers a dtype has room for.
namespace reel::detail {

/// The least and the greatest finite number of a dtype.
struct NumberRange {
  Scalar least, greatest;
};
NumberRange range_of(DType dtype);

/// Exactly, between two integers too. False for NaN.
bool is_less(Scalar a, Scalar b);

/// A dtype of integers must have that very number. One of floats may round it, but not to infinity.
bool fits(DType dtype, Scalar number);
void require_fit(const char* op, DType dtype, Scalar number);

/// What an element of that dtype makes of it.
double rounded_to(DType dtype, double number);

/// Whether a kernel in f32 would see it as infinite, or lose its digits.
[[gnu::always_inline]] inline bool is_beyond_f32(double number) {
  const double size = std::abs(number);
  if (size == 0 || (size >= FLT_MIN && size <= FLT_MAX)) [[likely]]
    return false;
  return std::isfinite(size);
}

/// The number in a tensor with no axes. Throws unless it fits.
Tensor as_element(const char* op, Scalar number, DType dtype, Device device = Device::cpu());

}  // namespace reel::detail
