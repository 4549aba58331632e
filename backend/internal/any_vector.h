#pragma once

#include <cmath>

#include <reel/backend/internal/sigmoid.h>

// Functions of a CPU's vectors and a GPU's numbers alike.
namespace reel::detail {

template <simd::AnyVector V>
inline constexpr bool kHoldsF32 = sizeof(V) == sizeof(float) * V::kLanes;

/// For skipping work that few lanes need.
template <simd::AnyVector V>
REEL_HOST_DEVICE bool holds_in_any_lane(const auto& mask) {
  if constexpr (simd::CpuVector<V>) {
    return where(mask, V(1), V(0)).sum_of_lanes() != 0;
  } else {
    return mask.holds;
  }
}

/// The nearest whole number, with x's sign. A tie goes to the even one.
template <simd::AnyVector V>
REEL_HOST_DEVICE V round(const V& x) {
  const V all_whole = kHoldsF32<V> ? 0x1p23 : 0x1p52;  // From here on, no fraction has room.
  const V size = abs(x);
  const V nearest = (size + all_whole) - all_whole;
  return where((0 < size) & (size < all_whole), where(x < 0, -nearest, nearest), x);
}

// A GPU has these in its C library, and a CPU in vector_math.h.

template <simd::AnyVector V>
REEL_HOST_DEVICE V atan2(const V& y, const V& x) {
  return std::atan2(y.value, x.value);
}
template <simd::CpuVector V>
V atan2(const V& y, const V& x);

template <simd::AnyVector V>
REEL_HOST_DEVICE V lgamma(const V& x) {
  return std::lgamma(x.value);
}
template <simd::CpuVector V>
V lgamma(const V& x);

}  // namespace reel::detail
