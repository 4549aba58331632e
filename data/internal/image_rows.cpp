#include <reel/data/internal/image_rows.h>

#include <algorithm>

#include <reel/backend/cpu/simd.h>

namespace reel::detail {
namespace {

// `channel(pixel, c)` gives red, green and blue for c of 0, 1 and 2.
template <int PixelBytes, class Channel>
void set_image_row(const Tensor& image, int64_t row, const uint8_t* pixels, Channel channel) {
  const int64_t width = image.shape()[2];
  const int64_t plane = image.strides()[0];
  uint8_t* red = image.output_data<uint8_t>() + row * width;
  simd::autovectorize([=] {
    for (int64_t i = 0; i < width; ++i) {
      const uint8_t* pixel = pixels + i * PixelBytes;
      const std::array<uint8_t, 3> rgb{channel(pixel, 0), channel(pixel, 1), channel(pixel, 2)};
      red[i] = rgb[0];
      red[plane + i] = rgb[1];
      red[2 * plane + i] = rgb[2];
    }
  });
}

uint8_t rounded_255th(int value) { return static_cast<uint8_t>((value + 127) / 255); }

}  // namespace

void set_row_from_rgb(const Tensor& image, int64_t row, const uint8_t* pixels) {
  set_image_row<3>(image, row, pixels, [](const uint8_t* rgb, int c) { return rgb[c]; });
}

void set_row_from_cmyk(const Tensor& image, int64_t row, const uint8_t* pixels) {
  set_image_row<4>(image, row, pixels,
                   [](const uint8_t* cmyk, int c) { return rounded_255th(cmyk[c] * cmyk[3]); });
}

void set_row_from_rgba(const Tensor& image, int64_t row, const uint8_t* pixels,
                       const std::array<uint8_t, 3>& background) {
  set_image_row<4>(image, row, pixels, [background](const uint8_t* rgba, int c) {
    return rounded_255th(rgba[c] * rgba[3] + background[c] * (255 - rgba[3]));
  });
}

Tensor mirrored_image(const Tensor& image, bool vertically, bool horizontally) {
  const Tensor source = image.contiguous();
  Tensor result = Tensor::empty_like(source);
  const int64_t channels = source.shape()[0];
  const int64_t height = source.shape()[1];
  const int64_t width = source.shape()[2];
  simd::autovectorize([=, x = source.data<uint8_t>(), y = result.output_data<uint8_t>()] {
    for (int64_t top = 0; top < channels * height; top += height) {
      for (int64_t row = 0; row < height; ++row) {
        const uint8_t* from = x + (top + (vertically ? height - 1 - row : row)) * width;
        uint8_t* to = y + (top + row) * width;
        horizontally ? std::reverse_copy(from, from + width, to) : std::copy_n(from, width, to);
      }
    }
  });
  return result;
}

void scale_bytes(const uint8_t* x, int64_t count, float scale, float shift, float* y) {
  simd::autovectorize([=] {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(x[i]) * scale + shift;
  });
}

}  // namespace reel::detail
