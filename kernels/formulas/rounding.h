#pragma once

#include <cmath>

#include <reel/backend/internal/any_vector.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/kernels/formulas/lane_by_lane.h>

// Functions that jump.
namespace reel::detail::formulas {

struct FlatBetweenJumps {
  static constexpr bool is_piecewise_linear = true;
  static constexpr Reads a_reads = kNothing;
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return Copy::grad_a(grad, at);
  }
};

// b is one of the directions.
struct ToWhole : FlatBetweenJumps {
  static constexpr const char* name = "round";
  static constexpr int kDown = -1, kNearest = 0, kUp = 1;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    const auto nearest = round(a);
    const auto above = -(-1 - nearest);  // Above -1 comes -0.
    return where((b < 0) & (a < nearest), nearest - 1,
                 where((0 < b) & (nearest < a), above, nearest));
  }
  template <class T>
  REEL_HOST_DEVICE static T of_integers(T a, T /*b*/) {
    return a;
  }
};

struct Sign : FlatBetweenJumps {
  static constexpr const char* name = "sign";
  REEL_HOST_DEVICE static auto value(const auto& a) { return sign(a); }
  template <class T>
  REEL_HOST_DEVICE static T of_integers(T a, T /*b*/) {
    if (a == 0) return 0;
    return static_cast<T>(a > 0 ? 1 : -1);
  }
};

/// Python's `a % b`.
struct Remainder {
  static constexpr const char* name = "remainder";
  static constexpr Reads b_reads = kA | kB | kResult;

  template <class V>
  REEL_HOST_DEVICE static V value(const V& a, const V& b) {
    const V rest = less_a_multiple(a, b);
    return where(((rest < 0) & (0 < b)) | ((0 < rest) & (b < 0)), rest + b, rest);
  }

  /// A divisor of 0 gives 0: callers refuse it, but a GPU's idle lanes hold it.
  template <class T>
  REEL_HOST_DEVICE static T of_integers(T a, T b) {
    if (b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1))) return 0;
    const auto rest = static_cast<T>(a % b);
    return rest != 0 && (rest > 0) != (b > 0) ? static_cast<T>(rest + b) : rest;
  }

  // The result is b itself only for an a that is just on the other side of 0.
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    return where(at.result == at.b, grad, grad * round((at.result - at.a) / at.b));
  }

 private:
  struct Truncated {
    REEL_HOST_DEVICE static auto value(auto a, auto b) { return std::fmod(a, b); }
  };

  // Exact, and smaller than b. The C library takes a step for each bit of the quotient.
  template <class V>
  REEL_HOST_DEVICE static V less_a_multiple(const V& a, const V& b) {
    if constexpr (simd::CpuVector<V>) {
      const V times = round(a / b);
      const auto is_usual =
          (abs(times) < (kHoldsF32<V> ? 0x1p22 : 0x1p51)) & (0x1p-64 < abs(b)) & (abs(b) < 0x1p64);
      if (!holds_in_any_lane<V>(zero_where(is_usual, V(1)) == 1)) {
        const V rest = (a - times * b) - lost_in_product(times, b);
        return where(rest == 0, a * 0, rest);
      }
    }
    return LaneByLane<Truncated>()(a, b);
  }

  // Dekker's way, which needs no fused multiply-add: the products of halves are exact.
  template <class V>
  static V lost_in_product(const V& x, const V& y) {
    const auto upper_half = [](const V& whole) {
      const V spread = whole * (kHoldsF32<V> ? 0x1p12 + 1 : 0x1p27 + 1);
      return spread - (spread - whole);
    };
    const V x_high = upper_half(x);
    const V y_high = upper_half(y);
    const V x_low = x - x_high;
    const V y_low = y - y_high;
    return (x_high * y_high - x * y) + x_high * y_low + x_low * y_high + x_low * y_low;
  }
};

}  // namespace reel::detail::formulas

// Those that get kernels.
#define REEL_ROUNDING_FORMULAS(X) X(ToWhole) X(Sign) X(Remainder)
