#pragma once

#include <cstdint>

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// Resizes u8 [channels, rows, columns] on the CPU, with a linear or a cubic filter that widens
/// where an axis shrinks. Neither it nor the result is empty.
Tensor resized_image(const Tensor& image, int64_t height, int64_t width, bool is_cubic);

}  // namespace reel::detail
