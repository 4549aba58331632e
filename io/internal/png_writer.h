#pragma once

#include <string>

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// A PNG file of u8 [channels, height, width] with 1 to 4 channels and fewer than 2^30 bytes.
std::string encode_png(const Tensor& pixels);

}  // namespace reel::detail
