#pragma once

#include <array>
#include <numbers>

#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/any_vector.h>

// Functions that are made of a vector's own operations. They are in `detail`, where a formula finds
// them beside the ops of the same names.
namespace reel::simd {

/// Of erf(x) / x, as a polynomial in x^2.
template <size_t Count>
inline constexpr std::array<double, Count> kErfSeries = [] {
  std::array<double, Count> series{};
  double term = 2 * std::numbers::inv_sqrtpi;
  for (size_t n = 0; n < Count; ++n) {
    series[Count - 1 - n] = term / static_cast<double>(2 * n + 1);
    term /= -static_cast<double>(n + 1);
  }
  return series;
}();

/// (x + 3) exp(x^2) erfc(x) in (x - 3) / (x + 3), from tools/erfc_coefficients.py.
inline constexpr std::array kErfcOfFloats{
    -0.000331862821, -0.00049362845, 0.00308217092, -0.00121794866, -0.0268387951,
    0.119526904,     -0.310466335,   0.590228481,   -0.88339447,    1.07400691};
inline constexpr std::array kErfcOfDoubles{
    -1.6131849000325598e-09, -6.3843044682344378e-09, 2.4829562265305744e-09,
    4.8813017932609656e-08,  4.0092594103050528e-08,  -2.3318719338409497e-07,
    -4.0247942021736004e-07, 9.9950120886311859e-07,  2.7623356535497899e-06,
    -4.7497832458252701e-06, -1.7469493531903413e-05, 3.0398391001005668e-05,
    0.00010756124911146757,  -0.00027677789834712393, -0.00054830965957788501,
    0.0030340620079733292,   -0.0012124166297047625,  -0.026827234624950198,
    0.11952776128738794,     -0.31046726190055268,    0.59022835710410038,
    -0.88339445316988374,    1.0740069070883398};

/// Of atan(x) / x, as a polynomial in x^2.
template <size_t Count>
inline constexpr std::array<double, Count> kAtanSeries = [] {
  std::array<double, Count> series{};
  for (size_t n = 0; n < Count; ++n)
    series[Count - 1 - n] = (n % 2 == 0 ? 1 : -1) / static_cast<double>(2 * n + 1);
  return series;
}();

/// Of lgamma(2 + x) / x. That of x^(n - 1) is (-1)^n (zeta(n) - 1) / n.
template <size_t Count>
inline constexpr std::array<double, Count> kLgammaSeries = [] {
  constexpr int kLast = 200;  // The Euler-Maclaurin formula gives zeta's terms from this one on.
  std::array<double, Count> series{};
  for (int base = kLast; base >= 2; --base) {
    double power = -1.0 / base;
    for (size_t i = 1; i < Count; ++i) {
      const auto n = static_cast<double>(i + 1);
      const double rest =
          kLast / (n - 1) + 0.5 + n / (12 * kLast) * (1 - (n + 1) * (n + 2) / (60 * kLast * kLast));
      power /= -base;
      series[Count - 1 - i] += power / n * (base == kLast ? rest : 1);
    }
  }
  series[Count - 1] = 1 - std::numbers::egamma;
  return series;
}();

/// Of x times what Stirling's formula leaves of lgamma(x), as a polynomial in 1 / x^2.
inline constexpr std::array kStirlingSeries{1. / 156,  -691. / 360360, 1. / 1188, -1. / 1680,
                                            1. / 1260, -1. / 360,      1. / 12};

}  // namespace reel::simd

namespace reel::detail {

template <simd::AnyVector V>
V log1p(const V& x) {
  const V sum = 1 + x;  // The quotient below undoes the rounding of this.
  return where((sum == 1) | (x == INFINITY), x, log(sum) * (x / (sum - 1)));
}

/// (x + 3) exp(x^2) erfc(x), from (x - 3) / (x + 3).
template <simd::AnyVector V>
V smoothed_erfc(const V& u) {
  return sizeof(typename V::Scalar) == 4 ? simd::polynomial<simd::kErfcOfFloats>(u)
                                         : simd::polynomial<simd::kErfcOfDoubles>(u);
}

template <simd::AnyVector V>
V erfc(const V& x) {
  const V size = at_most(abs(x), 28);
  const V square = size * size;
  const V lost = mul_add(size, size, -square);
  const V tail = smoothed_erfc((size - 3) / (size + 3)) / (size + 3) * (1 - lost) * exp(-square);
  return where(x == 0, V(1), where(x < 0, 2 - tail, tail));
}

// erfc(-x / sqrt(2)) / 2. Rounding that argument would lose what erfc's extra steps keep.
template <simd::CpuVector V>
V normal_below(const V& x) {
  using std::numbers::sqrt2;
  const V half_reciprocal = (sqrt2 / 2) / (abs(x) + 3 * sqrt2);
  const V tail =
      smoothed_erfc(mul_add(half_reciprocal, V(-12), V(1))) * half_reciprocal * exp(-0.5 * x * x);
  return where(x < 0, tail, 1 - tail);
}

template <simd::AnyVector V>
V erf(const V& x) {
  constexpr size_t kTerms = sizeof(typename V::Scalar) == 4 ? 7 : 13;
  const V far = 1 - erfc(abs(x));
  return where(abs(x) < 0.5, x * simd::polynomial<simd::kErfSeries<kTerms>>(x * x),
               where(x < 0, -far, far));
}

template <simd::CpuVector V>
V atan2(const V& y, const V& x) {
  using std::numbers::pi;
  const auto has_minus = [](const V& v) { return v + 1 / v < 0; };  // As -0 has.
  const auto is_steep = abs(x) < abs(y);
  const V rise = where(is_steep, abs(x), abs(y));
  const V run = where(is_steep, abs(y), abs(x));
  const V slope = where(rise == run, zero_where(run == 0, V(1)), rise / run);
  // Measured from the diagonal where that is nearer, no angle is above pi / 8.
  const auto is_diagonal = std::numbers::sqrt2 - 1 < slope;
  const V small = where(is_diagonal, (slope - 1) / (slope + 1), slope);
  constexpr size_t kTerms = kHoldsF32<V> ? 9 : 20;
  const V turn = small * simd::polynomial<simd::kAtanSeries<kTerms>>(small * small);
  const V in_octant = where(is_diagonal, pi / 4 + turn, turn);
  const V in_quadrant = where(is_steep, pi / 2 - in_octant, in_octant);
  const V angle = where(has_minus(x), pi - in_quadrant, in_quadrant);
  return where(has_minus(y), -angle, angle);
}

// From -1/2 on. Below 10 it steps to within 1/2 of 2, by gamma(x + 1) = x gamma(x), and so keeps
// its digits around its roots, 1 and 2.
template <simd::CpuVector V>
V lgamma_right_of_poles(const V& x) {
  constexpr int kLarge = 10;
  constexpr double kLogOfRootOfTwoPi = 0.91893853320467274;
  const V whole = round(x);
  const V offset = x - whole;
  V steps = where(whole == 0, abs(x) * (x + 1), where(whole == 1, x, V(1)));
  for (int k = 2; k < kLarge; ++k) steps = where(k < whole, steps * (offset + k), steps);
  const V logarithm = log(where(x < kLarge, steps, x));
  constexpr size_t kTerms = kHoldsF32<V> ? 12 : 26;
  const V near = offset * simd::polynomial<simd::kLgammaSeries<kTerms>>(offset) +
                 where(whole < 2, -logarithm, logarithm);
  const V inverse = 1 / x;
  const V rest = inverse * simd::polynomial<simd::kStirlingSeries>(inverse * inverse);
  return where(x < kLarge, near, (x - 0.5) * (logarithm - 1) + (kLogOfRootOfTwoPi - 0.5 + rest));
}

template <simd::CpuVector V>
V lgamma(const V& x) {
  using std::numbers::pi;
  const auto is_reflected = x < -0.5;
  const V right = lgamma_right_of_poles(where(is_reflected, -x, x));
  if (!holds_in_any_lane<V>(is_reflected)) return right;
  const V to_pole = abs(x - round(x));
  const V left = log(pi / (-x * sin(pi * to_pole))) - right;
  return where(is_reflected, where(0 < to_pole, left, V(INFINITY)), right);
}

}  // namespace reel::detail
