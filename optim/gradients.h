#pragma once

#include <optional>
#include <vector>

#include <reel/optim/options.h>

// A step's stages on their own. They change the stored gradients of the trainable parameters that
// have one, in place unless a gradient's memory is shared. If they throw, nothing has changed.
// They also change nothing if a gradient has overflowed under a LossScaler, which will skip the
// step. They throw for a parameter of a ShardedOptimizer or DGCMomentum, whose stored gradient is
// one rank's alone; give that optimizer the clip or regularizer as an option.
namespace reel::optim {

/// As a step would, so a parameter's own clip replaces this one. Returns what `grad_norm` would be.
std::optional<double> clip_gradients(const std::vector<Variable>& params, const Clip& clip,
                                     SparseUpdate sparse = SparseUpdate::exact);

/// Likewise. Unless it is lazy, a sparse gradient turns dense.
void regularize_gradients(const std::vector<Variable>& params, const Regularizer& regularizer,
                          SparseUpdate sparse = SparseUpdate::exact);

}  // namespace reel::optim
