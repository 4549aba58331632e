#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include <reel/backend/internal/squares.h>
#include <reel/tensor/tensor.h>

namespace reel::detail {

/// In a sum above this, squares that underflowed are too small to matter.
template <class T>
inline constexpr T kSafeSumOfSquares =
    std::numeric_limits<T>::min() /
    (std::numeric_limits<T>::epsilon() * std::numeric_limits<T>::epsilon());

/// Of contiguous floats, on the calling thread. It is finite exactly when all of them
/// are, and zero only when all of them are. Accurate for up to about 2^16 values.
Squares sum_of_squares(DType dtype, const void* values, int64_t count);

/// Of any number of floats, with any strides, in the order of their memory.
Squares sum_of_squares(const Tensor& values);

/// Adds finite terms so that their order makes no difference to the bits.
Squares sum_in_any_order(std::span<const Squares> terms);

}  // namespace reel::detail
