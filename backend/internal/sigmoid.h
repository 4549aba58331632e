#pragma once

#include <reel/base/host_device.h>

namespace reel::simd {

/// A CPU's vector or a GPU's number.
template <class V>
concept AnyVector = requires { V::kLanes; };

template <class V>
concept CpuVector = AnyVector<V> && requires(const V& x) { x.sum_of_lanes(); };

}  // namespace reel::simd

namespace reel::detail {

template <simd::AnyVector V>
REEL_HOST_DEVICE V sigmoid(const V& x) {
  return 1 / (1 + exp(-x));
}

}  // namespace reel::detail
