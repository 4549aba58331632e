#pragma once

#include <numbers>

#include <reel/kernels/formulas/definition.h>

namespace reel::detail::formulas {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

struct Gelu {
  static constexpr const char* name = "gelu";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto below(const auto& a) {
    if constexpr (requires { normal_below(a); }) {
      return normal_below(a);
    } else {
      return 0.5 * erfc(a * (-1 / sqrt2));
    }
  }
  REEL_HOST_DEVICE static auto value(const auto& a) { return a * below(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * (below(at.a) + at.a * exp(-0.5 * at.a * at.a) * (inv_sqrtpi / sqrt2));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits in the left tail.
struct GeluTanh {
  static constexpr const char* name = "gelu_tanh";
  static constexpr Reads a_reads = kA;
  static constexpr double kLinear = 2 * sqrt2 * inv_sqrtpi, kCubic = 0.044715 * kLinear;
  REEL_HOST_DEVICE static auto gate(const auto& a) {
    return sigmoid(a * (kLinear + kCubic * (a * a)));
  }
  REEL_HOST_DEVICE static auto value(const auto& a) { return a * gate(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    const auto open = gate(at.a);
    const auto bump = at.a * open * (1 - open);  // It is 0 long before a square would overflow.
    return grad * (open + bump * kLinear + bump * at.a * at.a * (3 * kCubic));
  }
};

struct Silu {
  static constexpr const char* name = "silu";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return a * sigmoid(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    const auto open = sigmoid(at.a);
    return grad * open * (1 + at.a * (1 - open));
  }
};

// b is the slope.
struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  static constexpr Reads a_reads = kA | kB, b_reads = kA;
  static constexpr bool is_piecewise_linear = true;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return where(0 < a, a, a * b);
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return where(0 < at.a, grad, grad * at.b);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    return grad * zero_where(0 < at.a, at.a);
  }
};

// b is alpha. The inner masks keep an overflow out of the side that is not chosen.
struct Elu {
  static constexpr const char* name = "elu";
  static constexpr Reads a_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return where(0 < a, a, b * expm1(zero_where(0 < a, a)));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return where(0 < at.a, grad, grad * at.b * exp(zero_where(0 < at.a, at.a)));
  }
};

struct Relu6 {
  static constexpr const char* name = "relu6";
  static constexpr bool is_piecewise_linear = true;
  static constexpr Reads a_reads = kResult;
  REEL_HOST_DEVICE static auto value(const auto& a) {
    return where(6 < a, 6, zero_where(a < 0, a));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return where((0 < at.result) & (at.result < 6), grad, 0);
  }
};

struct Hardswish {
  static constexpr const char* name = "hardswish";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return a * (Relu6::value(a + 3) / 6); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return zero_where(at.a <= -3, grad * where(3 <= at.a, 1, at.a / 3 + 0.5));
  }
};

struct LogSigmoid {
  static constexpr const char* name = "logsigmoid";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) {
    return zero_where(0 < a, a) - log1p(exp(-abs(a)));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * sigmoid(-at.a);
  }
};

// b is the threshold.
struct Softplus {
  static constexpr const char* name = "softplus";
  static constexpr Reads a_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return where(b < a, a, zero_where(a < 0, a) + log1p(exp(-abs(a))));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return where(at.b < at.a, grad, grad * sigmoid(at.a));
  }
};

}  // namespace reel::detail::formulas

// Those that get kernels.
#define REEL_ACTIVATION_FORMULAS(X) \
  X(Gelu) X(GeluTanh) X(Silu) X(LeakyRelu) X(Elu) X(Relu6) X(Hardswish) X(LogSigmoid) X(Softplus)
