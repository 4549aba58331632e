#pragma once

// Clips and regularizers, as what they ask of the fused loop.

#include <reel/optim/options.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// These throw for bad options.
void check(const optim::Clip& clip);
void check(const optim::Regularizer& regularizer);

/// A parameter's own, or null.
const optim::Regularizer* own_regularizer(const Variable& param);

/// These set all that is known before any norm is. A custom regularizer is not a stage.
void set_clip(Stages& stages, const optim::Clip& clip);
void set_decay(Stages& stages, const optim::Regularizer& regularizer);

bool needs_norms(const optim::Clip& clip);

/// The `Stages::scales` that bring a gradient's norm within `max_norm`.
std::array<double, 2> scales_for(double max_norm, long double norm);

/// Runs the clip's stages on a dense gradient as ordinary ops. The result is a copy.
Variable clipped(const Variable& gradient, const Stages& stages);

}  // namespace reel::detail
