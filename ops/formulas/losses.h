#pragma once

#include <reel/ops/formulas/definition.h>

namespace reel::detail::formulas {

struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy_with_logits";
  static constexpr Reads a_reads = kA | kB, b_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return (1 - b) * a - zero_where(0 < a, a) + log1p(exp(-abs(a)));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * (sigmoid(at.a) - at.b);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) { return -grad * at.a; }
};

// Of the difference and delta.
struct Huber {
  static constexpr const char* name = "huber_loss";
  static constexpr Reads a_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return where(abs(a) < b, 0.5 * a * a, b * (abs(a) - 0.5 * b));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * where(at.b < at.a, at.b, where(at.a < -at.b, -at.b, at.a));
  }
};

}  // namespace reel::detail::formulas

// Those that get GPU kernels.
#define REEL_LOSS_FORMULAS(X) X(BinaryCrossEntropy) X(Huber)
