#pragma once

#include <cmath>

#include <reel/optim/updater.h>

// A finite gradient can still overflow a weight or a slot, and a step must know before it writes.
// Trying each update on copies would double its cost, so only the risky ones are. Their results
// also tell whether any value is so large that a modest step could overflow it; if so, all are
// risky.
namespace reel::detail {

inline constexpr double kUnusualSquares = 0x1p60;

/// Once its gradient is measured and its clip is known.
REEL_HOST_DEVICE inline bool is_risky(const Update& update) {
  const double scale = update.stages.scales[0] * update.stages.scales[1];
  const double lr = update.step.lr;
  const bool has_usual_gradient = update.gradient_squares * scale * scale < kUnusualSquares;
  // A decay that overshoots grows a weight without any gradient, and Ftrl divides by the rate.
  const bool has_usual_rate =
      lr == 0 || (lr > 0x1p-60 && lr < 8 && lr * update.stages.l2_decay < 1);
  const bool is_narrow = update.half != nullptr && update.half_dtype == DType::f16;
  return update.is_suspect || is_narrow || !has_usual_gradient || !has_usual_rate;
}

enum class Outcome { usual, large, not_finite };

inline constexpr double kLargeValue = 0x1p62;
inline constexpr float kLargestCoded = 0x1.Ep127F;

/// From where a new value of the parameter may round to an infinity.
template <class T>
REEL_HOST_DEVICE T overflow_limit(const Update& update) {
  if (update.half == nullptr) return INFINITY;
  if (update.half_dtype == DType::f16) return 65520;
  return update.parameter == nullptr ? 0x1.FEp127F : 0x1.FFp127F;
}

/// An infinity that stays as it was is the user's own, such as a mask.
template <class T>
REEL_HOST_DEVICE Outcome outcome_of(T before, T after, T limit) {
  if (std::abs(after) < limit)
    return std::abs(after) < kLargeValue ? Outcome::usual : Outcome::large;
  return after == before ? Outcome::usual : Outcome::not_finite;
}

}  // namespace reel::detail
