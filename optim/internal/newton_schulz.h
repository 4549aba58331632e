#pragma once

#include <array>

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// The contiguous matrix with x's singular vectors, in which each singular value s has `steps`
/// times become a s + b s^3 + c s^5. It is computed in x's dtype, and x is not empty.
Tensor newton_schulz(const Tensor& x, const std::array<double, 3>& coefficients, int steps);

}  // namespace reel::detail
