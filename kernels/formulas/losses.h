#pragma once

#include <reel/kernels/formulas/masking.h>

// An element whose loss has a gradient of 0 sends 0 back, whatever it holds. So a caller may mask
// the losses of missing targets.
namespace reel::detail::formulas {

// Of the logit and the target.
struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy_with_logits";
  static constexpr Reads a_reads = kA | kB, b_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    const auto wrong_share = where(a < 0, b, 1 - b);
    return Weighted::value(abs(a), wrong_share) + log1p(exp(-abs(a)));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * (sigmoid(zero_where(isnan(at.a) & (grad == 0), at.a)) - muted(at.b, grad));
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    return -grad * muted(at.a, grad);
  }
};

// Of the probability and the target. The bounds are PyTorch's.
struct BinaryCrossEntropyOfChances {
  static constexpr const char* name = "binary_cross_entropy";
  static constexpr Reads a_reads = kA | kB, b_reads = kA;
  static constexpr double kLeastLog = -100, kLeastVariance = 1e-12;
  REEL_HOST_DEVICE static auto bounded(const auto& x, double least) {
    return where(x < least, least, x);
  }
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return (b - 1) * bounded(log1p(-a), kLeastLog) - b * bounded(log(a), kLeastLog);
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    const auto chance = muted(at.a, grad);
    return grad * (chance - muted(at.b, grad)) / bounded(chance * (1 - chance), kLeastVariance);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    const auto bounded_log = [](const auto& x) {
      return where(x == 0, kLeastLog, bounded(log(where(x == 0, 1, x)), kLeastLog));
    };
    const auto chance = muted(at.a, grad);
    return grad * (bounded_log(1 - chance) - bounded_log(chance));
  }
};

// Of the difference.
struct SquaredError {
  static constexpr const char* name = "mse_loss";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return a * a; }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return 2 * grad * muted(at.a, grad);
  }
};

// Of the difference and delta.
struct Huber {
  static constexpr const char* name = "huber_loss";
  static constexpr Reads a_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return where(abs(a) < b, 0.5 * a * a, b * (abs(a) - 0.5 * b));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * muted(where(at.b < at.a, at.b, where(at.a < -at.b, -at.b, at.a)), grad);
  }
};

// Of the log-probability and the target.
struct Divergence {
  static constexpr const char* name = "kl_div";
  static constexpr Reads a_reads = kB, b_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return zero_where(b == 0, b * (log(b) - a));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return -Weighted::grad_a(grad, at);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    const auto target = muted(at.b, grad);
    const auto is_out = target == 0;
    return grad * zero_where(is_out, log(where(is_out, 1, target)) + 1 - muted(at.a, grad));
  }
};

// Likewise, with the target's log.
struct DivergenceOfLogs {
  static constexpr const char* name = "kl_div";
  static constexpr Reads a_reads = kB, b_reads = kA | kB;
  REEL_HOST_DEVICE static auto target(const auto& grad, const auto& b) {
    return exp(zero_where((isnan(b) | (b == INFINITY)) & (grad == 0), b));
  }
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) {
    return Weighted::value(b - a, exp(b));
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return -grad * target(grad, at.b);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    return Weighted::value(at.b - at.a + 1, grad * target(grad, at.b));
  }
};

}  // namespace reel::detail::formulas

// Those that get kernels.
#define REEL_LOSS_FORMULAS(X) \
  X(BinaryCrossEntropy)       \
  X(BinaryCrossEntropyOfChances) X(SquaredError) X(Huber) X(Divergence) X(DivergenceOfLogs)
