#pragma once

#include <reel/autograd/variable.h>

// Matrix products of floats, on any strides. Results are row-major. At NaN, infinities, overflow
// and denormals they are IEEE's.
namespace reel {

/// [..., m, k] times [..., k, n]; the leading axes broadcast. A vector is a row on the left and a
/// column on the right, and that axis is dropped from the result.
Variable matmul(const Variable& a, const Variable& b);

/// x [..., in] times the transpose of weight [out, in], plus bias [out] if it is defined.
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {});

}  // namespace reel
