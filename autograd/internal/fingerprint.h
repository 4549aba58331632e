#pragma once

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// A digest of the values as they are stored, as an i32 on their device. It does not wait for a
/// GPU.
Tensor fingerprint_of(const Tensor& values);

}  // namespace reel::detail
