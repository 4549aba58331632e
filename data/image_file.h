#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <reel/tensor/tensor.h>

namespace reel::data {

/// For `read_image`.
struct ImageOptions {
  /// An image that claims more pixels is refused before they take any memory.
  int64_t max_pixels = int64_t{1} << 28;
  /// The red, green and blue that show through transparent pixels. Without it, transparency is
  /// ignored, as in Pillow and torchvision.
  std::optional<std::array<uint8_t, 3>> background = {};
};

/// Reads a JPEG or a PNG, whatever its name, as contiguous u8 [3, height, width] on the CPU. It is
/// turned upright by its EXIF orientation. Grey, palette and CMYK images become RGB, 16 bits become
/// their upper 8, and colour profiles are ignored. A file that is cut off, damaged or of another
/// format is an Error that says so. So is one above 1 GiB, a JPEG with arithmetic coding or more
/// than 256 scans, and a PNG with a side above a million pixels. JPEG has no checksum, so some
/// damage goes unnoticed.
Tensor read_image(const std::string& path, const ImageOptions& options = {});

/// Writes u8 [channels, height, width], from any device, as grey, grey with alpha, RGB or RGBA for
/// 1 to 4 channels. After a crash or on a full disk, the old file is whole.
void write_png(const std::string& path, const Tensor& image);

}  // namespace reel::data
