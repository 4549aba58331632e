#pragma once

// Finding and counting the elements of dense variables of any dtype. Where the size of a result
// depends on the elements, the op waits for a GPU.

#include <reel/autograd/variable.h>

namespace reel {

/// i64 [count, rank]: the coordinates of the elements that are not 0, in row-major order.
Tensor nonzero(const Variable& x);

/// i64, in the values' shape: where each would go in its row of `sorted`, before any equal ones or
/// with `right` after them. Rows ascend along the last axis, as from `sort`, which is not checked.
/// The two have one dtype. `sorted` is a vector, or has the values' shape but for the last axis.
Tensor searchsorted(const Variable& sorted, const Variable& values, bool right = false);
/// The number must fit the dtype, as in `where`.
Tensor searchsorted(const Variable& sorted, Scalar value, bool right = false);

/// What `unique` finds. None has a gradient.
struct Unique {
  Tensor values;   ///< An ascending vector. Each NaN is a value of its own.
  Tensor inverse;  ///< i64, in x's shape: where each element is among the values.
  Tensor counts;   ///< i64: how often each value occurs.
};

/// The distinct elements of all of x.
Unique unique(const Variable& x);

/// i64: how often each of 0, 1, 2 and so on occurs in a vector of integers that are not negative.
/// It runs up to the largest, and has at least `minlength` elements.
Tensor bincount(const Variable& labels, int64_t minlength = 0);
/// Likewise the sums of the labels' weights, in order. They are floats, and get a gradient.
Variable bincount(const Variable& labels, const Variable& weights, int64_t minlength = 0);

/// How many elements are in each of `bins` equal parts of [min, max]; others and NaN are left out.
/// If the two are equal, the range is that of x, or 1 to each side of its only value. It must be
/// finite. The counts are f64 for f64, f32 for other floats, and i64 for integers.
Tensor histc(const Variable& x, int64_t bins = 100, double min = 0, double max = 0);

}  // namespace reel
