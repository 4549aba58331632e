#pragma once

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// a b^T in `dtype`, for two matrices of one shape whose product is known to be symmetric. On a CPU
/// that takes little more than half the work, if their rows are contiguous.
Tensor symmetric_product(const Tensor& a, const Tensor& b, DType dtype);

}  // namespace reel::detail
