#pragma once

#include <cstdint>

#include <reel/ops/losses.h>

namespace reel {

/// For `ctc_loss`.
struct CtcLossOptions {
  int64_t blank = 0;  ///< The class that stands for no label.
  /// For a mean, each loss is first divided by its target's length, or by 1 for an empty target.
  Reduction reduction = Reduction::mean;
  /// A target that no path gives has a loss and a gradient of 0, and not infinity and NaN.
  bool zero_infinity = false;
};

/// Connectionist temporal classification: minus the log of each target's probability, summed over
/// its alignments with the first `input_lengths` [N] frames of `log_probs` [T, N, C]. The targets
/// are [N, S], of which each row's first `target_lengths` [N] count, or those same labels in one
/// vector. None is the blank. One sample may also be [T, C] with lengths [].
///
/// Targets and lengths are integers, and reading those on a GPU waits for it. The gradient is right
/// whether or not the probabilities add up to 1. Differentiating it by `log_probs` is an Error.
Variable ctc_loss(const Variable& log_probs, const Variable& targets, const Variable& input_lengths,
                  const Variable& target_lengths, const CtcLossOptions& options = {});

}  // namespace reel
