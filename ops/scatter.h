#pragma once

// Copies of a dense variable of any dtype, with some elements written to. The source has its dtype.
// Indices have any integer dtype, are not negative, and may repeat: values are written in the order
// of their indices, on every device. Sums and products of f16 and bf16 are rounded once.

#include <reel/autograd/variable.h>

namespace reel {

/// For axis 1, [i][indices[i][j]] becomes source[i][j]. The indices are as for `gather`, and no
/// larger than the source. Of several values for one element the last wins, and alone gets a
/// gradient.
Variable scatter(const Variable& x, int axis, const Variable& indices, const Variable& source);
/// The number must fit the dtype, as in `where`.
Variable scatter(const Variable& x, int axis, const Variable& indices, Scalar value);
/// As `scatter`, but the values are added.
Variable scatter_add(const Variable& x, int axis, const Variable& indices, const Variable& source);

/// What `scatter_reduce` makes of the values for one element. A `mean` of integers is rounded down.
/// In `max` and `min`, NaN wins and ties share the gradient evenly.
enum class ScatterMode { sum, prod, mean, max, min };

/// As `scatter`, but an element that gets values becomes their reduction. With `include_self`, it
/// is one of them itself.
Variable scatter_reduce(const Variable& x, int axis, const Variable& indices,
                        const Variable& source, ScatterMode mode, bool include_self = true);

/// Adds position i of the source along an axis to position `indices[i]`. The indices are a vector,
/// and the source has the shape that `index_select` gives.
Variable index_add(const Variable& x, int axis, const Variable& indices, const Variable& source);

/// Where the boolean mask holds, the source's elements one after another, both in row-major order.
/// x and the mask broadcast, and the source has enough elements. It waits for a mask on a GPU.
Variable masked_scatter(const Variable& x, const Variable& mask, const Variable& source);

}  // namespace reel
