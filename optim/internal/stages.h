#pragma once

// Clips and regularizers, as what they ask of the fused loop.

#include <reel/optim/options.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// These throw for bad options.
void check(const optim::Clip& clip);
void check(const optim::Regularizer& regularizer);

/// Its own, or else `fallback`.
const optim::Regularizer& regularizer_for(const Variable& param,
                                          const optim::Regularizer& fallback);

/// All that is known before any norm is. A custom regularizer is not among them.
Stages stages_of(const optim::Clip& clip, const optim::Regularizer& regularizer);

bool needs_norms(const optim::Clip& clip);

/// Completes the stages of a gradient, given its own sum of squares and the norm of all together.
void clip_by_norm(Stages& stages, const optim::Clip& clip, long double squares,
                  long double global_norm);

/// Runs the clip's stages on a dense gradient as ordinary ops. The result is a copy.
Variable clipped(const Variable& gradient, const Stages& stages);

}  // namespace reel::detail
