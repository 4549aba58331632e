#pragma once

#include <cstdint>
#include <type_traits>

namespace reel::detail {

/// It leaves room to count in bytes.
inline constexpr int64_t kMostTensorElements = int64_t{1} << 59;

/// For `value >= 0` and `divisor > 0`.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// a + b, where integers wrap around and booleans stay true.
template <class T>
constexpr T wrapping_sum(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a || b;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

}  // namespace reel::detail
