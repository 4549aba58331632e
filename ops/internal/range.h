#pragma once

#include <reel/autograd/variable.h>

namespace reel::detail {

/// The arguments of `slice`.
struct Range {
  int axis;
  int64_t begin, end, step = 1;

  Tensor of(const Tensor& x) const { return x.slice(axis, begin, end, step); }
};

/// x at `range` in a tensor of this shape, whose other elements are `filling`.
Variable unslice(const Variable& x, const Range& range, const Shape& shape, Scalar filling = 0);

/// `slice` along axis 0, within bounds. A recorded pass cannot add in place, so it sends x selected
/// rows; x must therefore be a result that no user sees.
Variable slice_rows(const Variable& x, int64_t begin, int64_t end);

/// Of each piece but the last, when `chunk` cuts an axis of that length.
int64_t chunk_size(int64_t total, int64_t count);

}  // namespace reel::detail
