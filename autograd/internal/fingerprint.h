#pragma once

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// One number on the tensor's device, which all but certainly differs for other values. On a GPU it
/// is their sum of squares, which does not see their order.
Tensor fingerprint_of(const Tensor& values);

/// It waits for a GPU.
bool are_same_fingerprints(const Tensor& a, const Tensor& b);

}  // namespace reel::detail
