#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <reel/base/host_device.h>
#include <reel/base/internal/integers.h>

namespace reel::detail {

/// What a value does to the element that it is written to.
enum class Combine { assign, add, multiply, max, min };

/// Integers wrap around, and NaN wins an extreme.
template <class T>
REEL_HOST_DEVICE T combined(Combine how, T element, T value) {
  if (how == Combine::assign) return value;
  if (how == Combine::add) return wrapping_sum(element, value);
  if constexpr (std::is_integral_v<T>) {
    if (how == Combine::multiply)
      return static_cast<T>(static_cast<uint64_t>(element) * static_cast<uint64_t>(value));
  } else {
    if (how == Combine::multiply) return element * value;
    if (std::isnan(value)) return value;
  }
  if (how == Combine::max) return value > element ? value : element;
  return value < element ? value : element;
}

}  // namespace reel::detail
