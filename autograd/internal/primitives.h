#pragma once

#include <reel/autograd/variable.h>

// The two ops that the engine itself needs. They are recorded like any other, so that gradients
// can be differentiated again.
namespace reel::detail {

/// A contiguous copy in `dtype`.
Variable copy(const Variable& x, DType dtype);

/// total += term, for the same shape and dtype. In place where nobody else could tell, and else by
/// pointing `total` at a new variable. The bits are the same either way.
void accumulate(Variable& total, const Variable& term);

}  // namespace reel::detail
