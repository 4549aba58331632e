#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <reel/base/host_device.h>

// The arithmetic of scans along a line.
namespace reel::detail {

/// The largest or the least so far along a line, and where it is. By default there is none yet.
template <class T>
struct RunningRecord {
  /// A later one wins a tie, and NaN beats all.
  REEL_HOST_DEVICE bool yields_to(T later, bool seeks_minimum) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(later)) return true;
    }
    return (seeks_minimum ? later <= value : later >= value) || place < 0;
  }

  T value = 0;
  int64_t place = -1;
};

/// a b, but 0 if either is 0, even if the other is infinite or NaN.
REEL_HOST_DEVICE inline double product_or_zero(double a, double b) {
  const double product = a * b;
  if (std::isnan(product) && (a == 0 || b == 0)) [[unlikely]]
    return 0;
  return product;
}

/// The arrays of `linear_recurrence`, which lie alike. `at` is the offset of an element, and
/// `place` its position along its line.
template <class T>
struct RecurrenceArrays {
  /// What the total of the element that came before this one is multiplied by.
  REEL_HOST_DEVICE double link(int64_t at, int64_t place) const {
    if (!is_backwards) return links[at];
    return place == length - 1 ? 0 : links[at + inner];
  }
  REEL_HOST_DEVICE void write(int64_t at, int64_t place, double total) const {
    const bool is_scaled = scales != nullptr && place > 0;
    out[at] = static_cast<T>(is_scaled ? product_or_zero(total, scales[at - inner]) : total);
  }

  const T *links, *terms, *scales;
  T* out;
  int64_t length, inner;
  bool is_backwards;
};

}  // namespace reel::detail
