#include <reel/tensor/internal/norm.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

template <class T>
T sum_of_scaled_squares(const auto* values, int64_t count, T scale) {
  return simd::vectorize<T>([=]<class V>() {
    return simd::sum<V>(count, [&](auto at) {
      const V x = at.load(values) * scale;
      return x * x;
    });
  });
}

template <class Element>
Squares sum_of_squares(const Element* values, int64_t count) {
  using T = Widened<Element>;
  using Limits = std::numeric_limits<T>;
  const T plain = sum_of_scaled_squares<T>(values, count, 1);
  if (plain >= kSafeSumOfSquares<T> && plain <= Limits::max()) return Squares::from_sum(plain);

  const T largest = simd::vectorize<T>([=]<class V>() {
    return simd::max<V>(count, [&](auto at) { return abs(at.load(values)); });
  });
  if (count == 0 || largest == 0) return {};
  if (!std::isfinite(largest)) return Squares::of(largest);
  const int exponent = std::clamp(std::ilogb(largest), Limits::min_exponent, -Limits::min_exponent);
  const T scale = std::ldexp(T{1}, -exponent);
  return Squares::from_sum(sum_of_scaled_squares(values, count, scale), scale);
}

}  // namespace

Squares sum_of_squares(DType dtype, const void* values, int64_t count) {
  return visit_float(
      dtype, [&]<class T>() { return sum_of_squares(static_cast<const T*>(values), count); });
}

Squares sum_of_squares(const Tensor& values) {
  const Tensor x = AxisOrder::of(values).arrange(values);
  REEL_ON_GPU(x) return gpu::sum_of_squares(x);
  constexpr int64_t kSquaresAtOnce = 8192;
  ScratchVector<Squares> sums(ceil_div(x.numel(), kSquaresAtOnce));
  parallel_for(std::ssize(sums), grain_for(kSquaresAtOnce), [&](int64_t begin, int64_t end) {
    std::array<double, kSquaresAtOnce> gathered;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i * kSquaresAtOnce;
      const int64_t count = std::min(kSquaresAtOnce, x.numel() - first);
      const void* block = gathered.data();
      if (x.is_contiguous()) {
        block = static_cast<const std::byte*>(x.raw_data()) + first * size_of(x.dtype());
      } else {
        gather_as(x.dtype(), x, first, count, gathered.data());
      }
      sums[i] = sum_of_squares(x.dtype(), block, count);
    }
  });
  return std::accumulate(sums.begin(), sums.end(), Squares{});
}

Squares sum_in_any_order(std::span<const Squares> terms) {
  Squares largest{};
  for (const Squares& term : terms) {
    largest = {std::max(largest.small, term.small), std::max(largest.medium, term.medium),
               std::max(largest.large, term.large)};
  }
  // Integers add exactly, so each term is first rounded down to a multiple of 2^-62 of the largest.
  const auto sum_of = [&](double Squares::* part) {
    if (largest.*part == 0) return 0.0;
    const double scale = std::ldexp(1.0, 62 - std::ilogb(largest.*part));
    __uint128_t total = 0;
    for (const Squares& term : terms)
      total += static_cast<uint64_t>(static_cast<int64_t>(term.*part * scale));
    return static_cast<double>(total) / scale;
  };
  return {sum_of(&Squares::small), sum_of(&Squares::medium), sum_of(&Squares::large)};
}

}  // namespace reel::detail
