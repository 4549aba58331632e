#pragma once

#include <reel/autograd/variable.h>

// Losses for f32 and f64. Each is the mean over all samples, which is NaN where there are none.
namespace reel {

/// Of logits [N, C] and integer labels [N] in [0, C). Also of [C] and [], and of [N, C, ...] and
/// [N, ...].
Variable cross_entropy(const Variable& logits, const Tensor& labels);

/// The mean squared difference. The shapes must be equal: [N, 1] against [N] would broadcast to
/// [N, N], which is never what was meant.
Variable mse_loss(const Variable& prediction, const Variable& target);

}  // namespace reel
