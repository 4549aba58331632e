#pragma once

#include <array>
#include <cstdint>

#include <reel/tensor/tensor.h>

// The loops over an image's bytes, on the best instruction set and the calling thread.
namespace reel::detail {

/// Each writes one row of a contiguous u8 [3, height, width], from pixels whose channels lie side
/// by side. JPEG stores CMYK inverted, so 255 is no ink.
void set_row_from_rgb(const Tensor& image, int64_t row, const uint8_t* pixels);
void set_row_from_cmyk(const Tensor& image, int64_t row, const uint8_t* pixels);
void set_row_from_rgba(const Tensor& image, int64_t row, const uint8_t* pixels,
                       const std::array<uint8_t, 3>& background);

/// A contiguous copy of u8 [channels, height, width] with either axis reversed, or both.
Tensor mirrored_image(const Tensor& image, bool vertically, bool horizontally);

/// y = x * scale + shift.
void scale_bytes(const uint8_t* x, int64_t count, float scale, float shift, float* y);

}  // namespace reel::detail
