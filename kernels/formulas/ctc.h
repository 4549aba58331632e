#pragma once

#include <cmath>

#include <reel/base/host_device.h>

namespace reel::detail {

/// The log of the sum of three probabilities that are given as logs, on any kernel's number type.
template <class V>
REEL_HOST_DEVICE V log_of_total(const V& a, const V& b, const V& c) {
  const V largest = maximum(maximum(a, b), c);
  const V shift = zero_where(largest == -INFINITY, largest);
  return shift + log(exp(a - shift) + exp(b - shift) + exp(c - shift));
}

}  // namespace reel::detail
