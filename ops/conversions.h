#pragma once

// The same values in other memory, another dtype, place or form. Gradients flow through them all.

#include <reel/autograd/variable.h>

namespace reel {

/// A contiguous copy, sparse if x is.
Variable clone(const Variable& x);

/// Converts as `Tensor::to` does, but keeps the order of the axes in memory. It returns x if it has
/// that dtype. Gradients flow between float dtypes, and such a cast of a parameter has a copy of
/// its attributes, and sees its properties and its regularizer.
Variable cast(const Variable& x, DType dtype);

/// x itself if it is on that device, and else a copy there. It does not wait for a copy to a GPU.
Variable to(const Variable& x, Device device);

/// x itself if it lies in that order with no gaps, and else a copy that does.
Variable to(const Variable& x, MemoryFormat format);

/// x itself if it is dense.
Variable to_dense(const Variable& x);

}  // namespace reel
