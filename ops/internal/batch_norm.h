#pragma once

#include <reel/ops/normalize.h>

namespace reel::detail {

/// How many batches have moved the running statistics.
struct BatchCount {
  Tensor count = {};           ///< One i64, or undefined if nobody counts.
  bool is_cumulative = false;  ///< All batches have an equal share, whatever the momentum.
};

/// `batch_norm`, which counts a batch exactly if it moves the statistics.
Variable counted_batch_norm(const Variable& x, const Variable& running_mean,
                            const Variable& running_var, const Variable& weight,
                            const Variable& bias, const BatchNormOptions& options,
                            const BatchCount& batches);

}  // namespace reel::detail
