#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include <reel/base/host_device.h>

// Which pixels a point of a sampling grid reads, and with which weights. V is any kernel's number
// type, of T.
namespace reel::detail {

/// A point along one axis: two pixels side by side, which are within the image even if the point is
/// not. On an axis of one pixel, the second has a weight and a slope of 0.
template <class V>
struct PixelPair {
  V first;
  std::array<V, 2> weights;
  std::array<V, 2> slopes;  ///< Of the weights, by the grid's coordinate.
};

/// A point's coordinates count from the image's last axis backwards, and so do the axes here.
struct GridSampler {
  template <class T, class V>
  REEL_HOST_DEVICE PixelPair<V> locate(int axis, const V& coordinate) const {
    const auto last = static_cast<T>(sizes[axis] - 1);
    const T margin = aligns_corners ? 0 : T{0.5};
    const T span = last + 2 * margin;
    V slope = span / 2;
    V place = (coordinate + 1) * slope;
    if (reflects && span > 0) {
      place = place - 2 * span * rounded<T>(place / (2 * span));
      slope = where(place < 0, -slope, slope);
      place = abs(place);
    }
    place = place - margin;
    if (stays_inside) {
      slope = zero_where((place <= 0) | (V(last) <= place), slope);
      place = minimum(maximum(place, V(0)), V(last));
    }
    const V nearest = rounded<T>(place);
    if (is_nearest) {
      place = nearest;
      slope = 0;
    }
    const V below = where(place < nearest, nearest - 1, nearest);
    const V first = where(0 < below, minimum(below, V(last > 0 ? last - 1 : 0)), V(0));
    const V none = where(isnan(place), place, V(0));
    const auto of = [&](const V& pixel, const V& if_below, const V& if_above) {
      return where(pixel == below, if_below, where(pixel == below + 1, if_above, none));
    };
    const V past = place - below;
    return {first,
            {of(first, 1 - past, past), last > 0 ? of(first + 1, 1 - past, past) : V(0)},
            {of(first, -slope, slope), last > 0 ? of(first + 1, -slope, slope) : V(0)}};
  }

  /// How many pixels a corner of a point's cell lies after the first. Bit i of a corner says which
  /// side of axis i it is on.
  constexpr int64_t distance_of(int corner) const {
    int64_t distance = 0;
    for (int axis = 2; axis >= 0; --axis)
      distance = distance * sizes[axis] + (sizes[axis] > 1 ? corner >> axis & 1 : 0);
    return distance;
  }

  /// To the nearest whole number, and to the even one of two.
  template <class T, class V>
  REEL_HOST_DEVICE static V rounded(const V& x) {
    constexpr T kWhole = 1 / std::numeric_limits<T>::epsilon();  // From here on, all numbers are.
    const V shift = where(x < 0, V(-kWhole), V(kWhole));
    return where(abs(x) < kWhole, x + shift - shift, x);
  }

  std::array<int64_t, 3> sizes;  ///< T holds each exactly.
  bool aligns_corners, is_nearest, stays_inside, reflects;
};

}  // namespace reel::detail
