#include <reel/data/image_transforms.h>

#include <algorithm>
#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/option_checks.h>
#include <reel/data/internal/image_resize.h>
#include <reel/data/internal/image_rows.h>

namespace reel::data {
namespace {

constexpr int64_t kMostTransformedPixels = int64_t{1} << 28;

void require_byte_image(const char* op, const Tensor& image) {
  if (image.dtype() == DType::u8 && image.rank() == 3 && image.numel() > 0 &&
      image.device().is_cpu()) {
    return;
  }
  detail::fail(
      "{}: the image is {} {} on {}; it must be u8 [channels, height, width] on the CPU, as "
      "read_image gives, and not empty",
      op, image.dtype(), image.shape(), image.device());
}

void require_image_size(const char* op, const Size2d& size) {
  if (size.count() <= 2 && size.height > 0 && size.width > 0 &&
      size.height <= kMostTransformedPixels / size.width) {
    return;
  }
  detail::fail("{}: the size is {}; it must be a height and a width, of 1 to 2^28 pixels in all",
               op, size);
}

Tensor checked_resize(const char* op, const Tensor& image, const Size2d& size, Interpolation mode) {
  require_image_size(op, size);
  if (mode != Interpolation::bilinear && mode != Interpolation::bicubic)
    detail::fail("{}: the mode must be bilinear or bicubic; interpolate has the others", op);
  return detail::resized_image(image, size.height, size.width, mode == Interpolation::bicubic);
}

// A half goes to the even neighbour, as in Python.
int64_t whole_pixels(double length) { return std::llrint(std::min(length, 0x1p62)); }

Tensor image_part(const Tensor& image, int64_t top, int64_t left, int64_t height, int64_t width) {
  return image.slice(1, top, top + height).slice(2, left, left + width);
}

Tensor random_image_part(const Tensor& image, Generator& generator,
                         const RandomCropOptions& options) {
  constexpr int64_t kTries = 10;
  const int64_t rows = image.shape()[1];
  const int64_t columns = image.shape()[2];
  const Tensor draws = generator.rand({kTries, 4}, DType::f64, Device::cpu());
  for (int64_t i = 0; i < kTries; ++i) {
    const double* draw = draws.data<double>() + 4 * i;
    const double area = rows * columns * std::lerp(options.min_area, options.max_area, draw[0]);
    const double ratio =
        std::exp(std::lerp(std::log(options.min_ratio), std::log(options.max_ratio), draw[1]));
    const int64_t height = whole_pixels(std::sqrt(area / ratio));
    const int64_t width = whole_pixels(std::sqrt(area * ratio));
    if (height < 1 || height > rows || width < 1 || width > columns) continue;
    return image_part(image, draw[2] * (rows - height + 1), draw[3] * (columns - width + 1), height,
                      width);
  }
  const int64_t height = std::clamp<int64_t>(whole_pixels(columns / options.min_ratio), 1, rows);
  const int64_t width = std::clamp<int64_t>(whole_pixels(rows * options.max_ratio), 1, columns);
  return image_part(image, (rows - height) / 2, (columns - width) / 2, height, width);
}

void require_crop_range(const char* name, double min, double max) {
  if (min > 0 && min <= max && std::isfinite(max)) return;
  detail::fail(
      "random_resized_crop: min_{0} is {1} and max_{0} is {2}; they must be positive, finite and "
      "in "
      "order",
      name, min, max);
}

}  // namespace

Tensor resize(const Tensor& image, const Size2d& size, Interpolation mode) {
  require_byte_image("resize", image);
  return checked_resize("resize", image, size, mode);
}

Tensor resize(const Tensor& image, int64_t shorter_side, Interpolation mode) {
  require_byte_image("resize", image);
  require_image_size("resize", shorter_side);
  const int64_t rows = image.shape()[1];
  const int64_t columns = image.shape()[2];
  const int64_t shorter = std::min(rows, columns);
  return checked_resize("resize", image,
                        {rows * shorter_side / shorter, columns * shorter_side / shorter}, mode);
}

Tensor center_crop(const Tensor& image, const Size2d& size) {
  require_byte_image("center_crop", image);
  require_image_size("center_crop", size);
  const int64_t rows = image.shape()[1];
  const int64_t columns = image.shape()[2];
  const int64_t height = std::min(rows, size.height);
  const int64_t width = std::min(columns, size.width);
  Tensor result =
      Tensor::zeros({image.shape()[0], size.height, size.width}, DType::u8, Device::cpu());
  image_part(result, (size.height - height) / 2, (size.width - width) / 2, height, width)
      .copy_from(image_part(image, whole_pixels((rows - height) / 2.0),
                            whole_pixels((columns - width) / 2.0), height, width));
  return result;
}

Tensor random_resized_crop(const Tensor& image, const Size2d& size, Generator& generator,
                           const RandomCropOptions& options) {
  require_byte_image("random_resized_crop", image);
  require_crop_range("area", options.min_area, options.max_area);
  require_crop_range("ratio", options.min_ratio, options.max_ratio);
  detail::require_chance("random_resized_crop", "min_area", options.min_area);
  return checked_resize("random_resized_crop", random_image_part(image, generator, options), size,
                        options.mode);
}

Tensor horizontal_flip(const Tensor& image) {
  require_byte_image("horizontal_flip", image);
  return detail::mirrored_image(image, false, true);
}

Tensor random_horizontal_flip(const Tensor& image, Generator& generator, double chance) {
  require_byte_image("random_horizontal_flip", image);
  detail::require_chance("random_horizontal_flip", "chance", chance);
  const bool flips = generator.rand({}, DType::f64, Device::cpu()).item() < chance;
  return flips ? horizontal_flip(image) : image.clone();
}

Tensor normalize(const Tensor& image, const std::vector<double>& mean,
                 const std::vector<double>& stddev) {
  require_byte_image("normalize", image);
  const int64_t channels = image.shape()[0];
  for (const int64_t count : {std::ssize(mean), std::ssize(stddev)}) {
    if (count == 1 || count == channels) continue;
    detail::fail(
        "normalize: got {} means and {} deviations for the image {}; give one of each, or one for "
        "each channel",
        mean.size(), stddev.size(), image.shape());
  }
  const Tensor x = image.contiguous();
  Tensor y = Tensor::empty(x.shape(), DType::f32, Device::cpu());
  const int64_t plane = x.numel() / channels;
  for (int64_t c = 0; c < channels; ++c) {
    const double center = mean[c % mean.size()];
    const double spread = stddev[c % stddev.size()];
    detail::require_chance("normalize", "a mean, for pixels from 0 to 1,", center);
    detail::require_positive("normalize", "a deviation", spread);
    detail::scale_bytes(x.data<uint8_t>() + c * plane, plane, 1 / (255 * spread), -center / spread,
                        y.output_data<float>() + c * plane);
  }
  return y;
}

}  // namespace reel::data
