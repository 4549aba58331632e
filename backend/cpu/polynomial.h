#pragma once

#include <array>
#include <bit>
#include <cstddef>

namespace reel::simd {

/// The coefficients start with the highest power's; these are `Count` of them from `First`. It adds
/// up halves, whose multiplies need not wait for each other as those of Horner's rule do.
template <size_t First, size_t Count, class V, size_t All>
V part_of_polynomial(const V& x, const std::array<double, All>& coefficients) {
  if constexpr (Count == 1) {
    return coefficients[First];
  } else {
    constexpr size_t kLow = std::bit_ceil(Count) / 2;
    V power = x;
    for (size_t exponent = 1; exponent < kLow; exponent *= 2) power = power * power;
    return mul_add(part_of_polynomial<First, Count - kLow>(x, coefficients), power,
                   part_of_polynomial<First + Count - kLow, kLow>(x, coefficients));
  }
}

template <class V, size_t Count>
V polynomial(const V& x, const std::array<double, Count>& coefficients) {
  return part_of_polynomial<0, Count>(x, coefficients);
}

/// Of (exp(x) - 1 - x) / x^2.
template <size_t Count>
inline constexpr std::array<double, Count> kExpSeries = [] {
  std::array<double, Count> series{};
  double factorial = 1;
  for (size_t n = 0; n < Count; ++n) {
    factorial *= static_cast<double>(n + 2);
    series[Count - 1 - n] = 1 / factorial;
  }
  return series;
}();

}  // namespace reel::simd
