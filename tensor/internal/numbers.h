#pragma once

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

/// The number in a tensor with no axes. Throws unless it fits.
Tensor as_element(const char* op, Scalar number, DType dtype, Device device = Device::cpu());

}  // namespace reel::detail
