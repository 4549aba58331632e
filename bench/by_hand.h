#pragma once

#include <reel/reel.h>

// Ops that are one Highway loop each way, written for these dtypes and layouts alone.
namespace by_hand {

/// silu(a) * b, for contiguous f32 of one shape.
reel::Variable swiglu(const reel::Variable& a, const reel::Variable& b);

/// Turns each pair (x[i], x[i + width / 2]) of a contiguous f32 [batch, length, heads, width], by
/// the angle whose cosine and sine are in tables of [length, width / 2].
reel::Variable rope(const reel::Variable& x, const reel::Tensor& cosines,
                    const reel::Tensor& sines);

}  // namespace by_hand
