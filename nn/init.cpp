#include <reel/nn/init.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>

namespace reel::nn::init {
namespace {

using detail::fail;

Tensor scaled_draw(const char* op, Tensor (*draw)(const Shape&, DType, Device), const Shape& shape,
                   double offset, double scale, DType dtype) {
  if (!is_floating(dtype)) fail("{}: the dtype is {}; it must be a float type", op, dtype);
  return (draw(shape, detail::widened(dtype), current_device()) * scale + offset).value().to(dtype);
}

// gain / sqrt(fan), where the fan is fan_in mixed with this share of fan_out.
double stddev_for(const char* op, const Shape& shape, double gain, double share_of_fan_out) {
  if (shape.rank() < 2) fail("{}: the shape is {}; a weight needs at least two axes", op, shape);
  detail::require_non_negative(op, "the gain", gain);
  if (shape.numel() == 0) return 0;
  const double width =
      std::lerp(static_cast<double>(shape[1]), static_cast<double>(shape[0]), share_of_fan_out);
  return gain / std::sqrt(width * static_cast<double>(shape.part(2, shape.rank()).numel()));
}

Tensor uniform_with_stddev(const Shape& shape, double stddev, DType dtype) {
  return uniform(shape, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev, dtype);
}

}  // namespace

Tensor uniform(const Shape& shape, double low, double high, DType dtype) {
  if (!(low <= high) || !std::isfinite(high - low)) {
    fail("uniform: the bounds are {} and {}; they must be finite and in order", low, high);
  }
  return scaled_draw("uniform", Tensor::rand, shape, low, high - low, dtype);
}

Tensor normal(const Shape& shape, double mean, double stddev, DType dtype) {
  if (!std::isfinite(mean) || !std::isfinite(stddev) || stddev < 0) {
    fail(
        "normal: the mean is {} and the standard deviation {}; both must be finite, and the second "
        "not negative",
        mean, stddev);
  }
  return scaled_draw("normal", Tensor::randn, shape, mean, stddev, dtype);
}

Tensor xavier_uniform(const Shape& shape, double gain, DType dtype) {
  return uniform_with_stddev(shape, stddev_for("xavier_uniform", shape, gain, 0.5), dtype);
}

Tensor xavier_normal(const Shape& shape, double gain, DType dtype) {
  return normal(shape, 0, stddev_for("xavier_normal", shape, gain, 0.5), dtype);
}

Tensor kaiming_uniform(const Shape& shape, double gain, DType dtype) {
  return uniform_with_stddev(shape, stddev_for("kaiming_uniform", shape, gain, 0), dtype);
}

Tensor kaiming_normal(const Shape& shape, double gain, DType dtype) {
  return normal(shape, 0, stddev_for("kaiming_normal", shape, gain, 0), dtype);
}

}  // namespace reel::nn::init
