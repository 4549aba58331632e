#pragma once

#include <array>
#include <cmath>

#include <reel/backend/internal/any_vector.h>
#include <reel/kernels/formulas/definition.h>

// The log of the gamma function, and its derivatives.
namespace reel::detail {

/// The sum of 1 / (x + k)^(order + 1) over k from 0, for x from -1/2 on. That of order 0 is taken
/// less the log of its length. After a few terms, the Euler-Maclaurin formula gives the rest.
template <simd::AnyVector V>
REEL_HOST_DEVICE V sum_of_inverse_powers(const V& x, int order) {
  constexpr int kTerms = kHoldsF32<V> ? 6 : 10;
  constexpr int kCorrections = kHoldsF32<V> ? 4 : 8;
  // The Bernoulli numbers B(2 j) over (2 j)!.
  constexpr std::array kFactors{1. / 12,          -1. / 720,
                                1. / 30240,       -1. / 1209600,
                                1. / 47900160,    -691. / 1307674368000,
                                1. / 74724249600, -3617. / 10670622842880000.};
  const auto times_power = [order](V product, const V& base) {
    for (int i = 0; i < order; ++i) product = product * base;
    return product;
  };
  const V far = x + kTerms;
  const V inverse = 1 / far;
  V corrections = 0;
  for (int j = kCorrections - 1; j >= 0; --j) {
    const int growth = (order + 2 * j + 2) * (order + 2 * j + 3);
    corrections = kFactors[j] + corrections * (growth * inverse * inverse);
  }
  V total = times_power(inverse * (0.5 + (order + 1) * inverse * corrections), inverse);
  for (int k = kTerms - 1; k >= 0; --k) {
    const V term = 1 / (k == 0 ? x : x + k);  // Adding 0 would lose the sign of -0.
    total = total + times_power(term, term);
  }
  return order == 0 ? total - log(far) : total + times_power(1, inverse) / order;
}

/// The derivative of that order of digamma.
template <simd::AnyVector V>
REEL_HOST_DEVICE V polygamma(const V& x, int order) {
  const auto is_reflected = x < -0.5;
  const V offset = x - round(x);
  const int parity = order % 2 == 0 ? -1 : 1;
  V total = sum_of_inverse_powers(where(is_reflected, offset, x), order);
  if (holds_in_any_lane<V>(is_reflected)) {
    // The terms from x up to the offset, in mirror image.
    const V before = sum_of_inverse_powers(1 - offset, order) - sum_of_inverse_powers(1 - x, order);
    const V pole = parity > 0 ? INFINITY : NAN;
    total = where(is_reflected, where(offset == 0, pole, total + parity * before), total);
  }
  for (int factor = 2; factor <= order; ++factor) total = total * factor;
  return parity * total;
}

/// Likewise, where each lane that is in use holds the order.
template <simd::AnyVector V>
REEL_HOST_DEVICE V polygamma(const V& x, const V& order) {
  if constexpr (simd::CpuVector<V>) {
    return polygamma(x, static_cast<int>(order.max_of_lanes()));
  } else {
    return polygamma(x, static_cast<int>(order.value));
  }
}
Variable polygamma(const Variable& x, const Variable& order);

template <simd::AnyVector V>
REEL_HOST_DEVICE V digamma(const V& x) {
  return polygamma(x, 0);
}

namespace formulas {

struct Lgamma {
  static constexpr const char* name = "lgamma";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return lgamma(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * digamma(at.a);
  }
};

// b is the order, so one formula serves every derivative.
struct Polygamma {
  static constexpr const char* name = "digamma";
  static constexpr Reads a_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) { return polygamma(a, b); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * polygamma(at.a, at.b + 1);
  }
};

}  // namespace formulas
}  // namespace reel::detail

// Those that get kernels.
#define REEL_GAMMA_FORMULAS(X) X(Lgamma) X(Polygamma)
