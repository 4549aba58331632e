#include <reel/nn/init.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>
#include <reel/tensor/internal/numbers.h>

namespace reel::nn::init {
namespace {

using detail::fail;

// Both numbers must fit the dtype.
void require_room(const char* op, DType dtype, double first, double second) {
  if (!is_floating(dtype)) fail("{}: the dtype is {}; it must be a float type", op, dtype);
  detail::require_fit(op, dtype, first);
  detail::require_fit(op, dtype, second);
}

// The nearest number of a float dtype to the bound, among those below it or among the others.
double next_to(double bound, bool is_below, DType dtype) {
  const Tensor element = detail::as_element("uniform", bound, dtype);
  if ((element.item() < bound) == is_below) return element.item();
  if (element.item() == 0) element.fill(is_below ? -0.0 : 0.0);
  const bool moves_outwards = std::signbit(element.item()) == is_below;
  detail::visit_bits(dtype, [&]<class Bits>() {
    Bits bits = 0;
    std::memcpy(&bits, element.raw_data(), sizeof bits);
    bits = moves_outwards ? bits + 1 : bits - 1;
    std::memcpy(element.output_bytes(), &bits, sizeof bits);
  });
  return element.item();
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
  require_room("uniform", dtype, low, high);
  const DType wide = detail::fits(DType::f32, high - low) ? detail::widened(dtype) : DType::f64;
  const Variable drawn = Tensor::rand(shape, wide) * (high - low) + low;
  // Rounding must not carry a draw to `high`, or past either bound.
  const double least = next_to(low, /*is_below=*/false, dtype);
  const double greatest = next_to(high, /*is_below=*/true, dtype);
  if (least <= greatest) in_place::clamp(drawn, least, greatest);
  return drawn.value().to(dtype);
}

Tensor normal(const Shape& shape, double mean, double stddev, DType dtype) {
  if (!std::isfinite(mean) || !std::isfinite(stddev) || stddev < 0) {
    fail(
        "normal: the mean is {} and the standard deviation {}; both must be finite, and the second "
        "not negative",
        mean, stddev);
  }
  require_room("normal", dtype, mean, stddev);
  const Variable drawn = Tensor::randn(shape, detail::widened(dtype)) * stddev + mean;
  const detail::NumberRange finite = detail::range_of(dtype);
  in_place::clamp(drawn, finite.least, finite.greatest);
  return drawn.value().to(dtype);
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
