#include <algorithm>
#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/tensor.h>

namespace reel::detail {
namespace {

template <class Number>
void require_range(Number begin, Number end, Number step) {
  const bool is_finite = std::isfinite(begin) && std::isfinite(end) && std::isfinite(step);
  if (!is_finite || step == 0 || (step > 0 ? end < begin : begin < end)) {
    fail("arange: got {} to {} by {}; they must be finite, and the step must lead to the end",
         begin, end, step);
  }
  if ((static_cast<double>(end) - static_cast<double>(begin)) / static_cast<double>(step) >
      0x1p59) {
    fail("arange: {} to {} by {} has more than 2^59 elements", begin, end, step);
  }
}

}  // namespace

Tensor integer_range(int64_t begin, int64_t end, int64_t step) {
  require_range(begin, end, step);
  // Unsigned, because the distance may be too large for an int64_t.
  const auto first = static_cast<uint64_t>(begin);
  const auto last = static_cast<uint64_t>(end);
  const auto stride = static_cast<uint64_t>(step);
  const uint64_t distance = step > 0 ? last - first : first - last;
  const uint64_t count = distance == 0 ? 0 : (distance - 1) / (step > 0 ? stride : -stride) + 1;
  Tensor range = Tensor::empty({static_cast<int64_t>(count)}, DType::i64, Device::cpu());
  auto* values = range.output_data<int64_t>();
  for (uint64_t i = 0; i < count; ++i) values[i] = static_cast<int64_t>(first + i * stride);
  return range;
}

Tensor real_range(double begin, double end, double step) {
  require_range(begin, end, step);
  require_fit("arange", DType::f32, begin);
  require_fit("arange", DType::f32, end);
  Tensor range = Tensor::empty({static_cast<int64_t>(std::ceil((end - begin) / step))}, DType::f32,
                               Device::cpu());
  auto* values = range.output_data<float>();
  for (int64_t i = 0; i < range.numel(); ++i) {
    values[i] = static_cast<float>(begin + static_cast<double>(i) * step);
  }
  return range;
}

}  // namespace reel::detail

reel::Tensor reel::linspace(double first, double last, int64_t count, DType dtype, Device device) {
  if (!std::isfinite(first) || !std::isfinite(last))
    detail::fail("linspace: it goes from {} to {}; both must be finite", first, last);
  if (count < 0) detail::fail("linspace: the count is {}; it must not be negative", count);
  if (!is_floating(dtype))
    detail::fail("linspace: the dtype is {}; it must be a float type", dtype);
  detail::require_fit("linspace", dtype, first);
  detail::require_fit("linspace", dtype, last);
  const Tensor points = Tensor::empty({count}, DType::f64, Device::cpu());
  auto* values = points.output_data<double>();
  const auto gaps = static_cast<double>(std::max<int64_t>(count - 1, 1));
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::lerp(first, last, static_cast<double>(i) / gaps);
  return points.to(dtype).to(device);
}
