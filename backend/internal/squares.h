#pragma once

#include <cmath>

#include <reel/base/host_device.h>

namespace reel::detail {

/// A sum of squares that neither overflows nor underflows. Very small and very large doubles are
/// summed apart, in units of their own (Blue, 1978). Its bytes are three doubles, so it can lie in
/// a tensor or go to another process.
struct Squares {
  static constexpr double kUnit = 0x1p600;

  REEL_HOST_DEVICE static Squares of(float x) { return {0, double{x} * x, 0}; }
  REEL_HOST_DEVICE static Squares of(double x) {
    if (std::abs(x) < 0x1p-480) return {(x * kUnit) * (x * kUnit), 0, 0};
    if (std::abs(x) > 0x1p480) return {0, 0, (x / kUnit) * (x / kUnit)};
    return {0, x * x, 0};
  }
  /// From the sum of squares of values that were first multiplied by `scale`, a power of two.
  static Squares from_sum(double sum, double scale = 1) {
    const double plain = sum / scale / scale;
    if (plain < 0x1p-960) return {sum * (kUnit / scale) * (kUnit / scale), 0, 0};
    if (plain > 0x1p960) return {0, 0, sum / (kUnit * scale) / (kUnit * scale)};
    return {0, plain, 0};
  }

  REEL_HOST_DEVICE friend Squares operator+(const Squares& a, const Squares& b) {
    return {a.small + b.small, a.medium + b.medium, a.large + b.large};
  }
  REEL_HOST_DEVICE Squares& operator+=(const Squares& more) { return *this = *this + more; }

  /// Whether all the values were finite, however large.
  REEL_HOST_DEVICE bool is_finite() const { return std::isfinite(medium + large); }
  REEL_HOST_DEVICE bool is_nan() const { return std::isnan(medium); }

  /// Its square root is `root * unit`, which may be too large for a double.
  struct Root {
    double root, unit;
  };
  REEL_HOST_DEVICE Root root() const {
    if (large != 0) return {std::sqrt(large + medium / kUnit / kUnit), kUnit};
    if (medium != 0) return {std::sqrt(medium + small / kUnit / kUnit), 1};
    return {std::sqrt(small), 1 / kUnit};
  }

  /// These two round to a double, so they may be infinite although it is finite.
  REEL_HOST_DEVICE double norm() const {
    const Root parts = root();
    return parts.root * parts.unit;
  }
  REEL_HOST_DEVICE double total() const {
    return small / kUnit / kUnit + medium + large * kUnit * kUnit;
  }

  double small, medium, large;
};

}  // namespace reel::detail
