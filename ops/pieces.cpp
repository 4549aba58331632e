// Views that are a reshape or a slice, with their sizes worked out.

#include <algorithm>

#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/internal/range.h>
#include <reel/ops/internal/reduction.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace {

using detail::fail;

// With these sizes in place of those in [begin, end).
Shape replaced(const Shape& shape, int begin, int end, std::initializer_list<int64_t> sizes) {
  Shape result = detail::extended(shape.part(0, begin), sizes);
  for (const int64_t size : shape.part(end, shape.rank())) result.push_back(size);
  return result;
}

int64_t size_along(const char* op, const Variable& x, int axis) {
  detail::require_dense(op, x);
  return x.shape()[x.shape().index_of(axis, op)];
}

// An empty or broadcast axis can ask for more pieces than any memory holds.
std::vector<int64_t> equal_sizes(const char* op, int64_t count, int64_t size) {
  if (count > 1 << 28) fail("{}: that would make {} pieces; it makes at most 2^28", op, count);
  std::vector<int64_t> sizes(count, size);
  return sizes;
}

}  // namespace

Variable squeeze(const Variable& x, const Axes& axes) {
  detail::require_dense("squeeze", x);
  const detail::AxisSet listed = detail::checked_axes("squeeze", x.shape(), axes);
  Shape shape;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    if (x.shape()[axis] != 1 || (listed.any() && !listed[axis])) shape.push_back(x.shape()[axis]);
  }
  return reshape(x, shape);
}

Variable unsqueeze(const Variable& x, int axis) {
  detail::require_dense("unsqueeze", x);
  const int rank = x.shape().rank();
  if (axis < -rank - 1 || axis > rank) {
    fail("unsqueeze: the axis is {}; for shape {} it must be from {} to {}", axis, x.shape(),
         -rank - 1, rank);
  }
  const int index = axis < 0 ? axis + rank + 1 : axis;
  return reshape(x, replaced(x.shape(), index, index, {1}));
}

Variable flatten(const Variable& x, int first, int last) {
  detail::require_dense("flatten", x);
  const int begin = detail::axis_of(x.shape(), first, "flatten");
  const int end = detail::axis_of(x.shape(), last, "flatten") + 1;
  if (begin >= end)
    fail("flatten: axis {} of {} comes after axis {}; it must not", first, x.shape(), last);
  if (x.shape().rank() == 0) return reshape(x, {1});
  return reshape(x, replaced(x.shape(), begin, end, {x.shape().part(begin, end).numel()}));
}

Variable select(const Variable& x, int axis, int64_t position) {
  const int64_t size = size_along("select", x, axis);
  if (position < -size || position >= size) {
    fail("select: position {} is out of range for axis {} of {}", position, axis, x.shape());
  }
  if (position < 0) position += size;
  return squeeze(slice(x, axis, position, position + 1), axis);
}

std::vector<Variable> unbind(const Variable& x, int axis) {
  std::vector<Variable> pieces =
      split(x, equal_sizes("unbind", size_along("unbind", x, axis), 1), axis);
  for (Variable& piece : pieces) piece = squeeze(piece, axis);
  return pieces;
}

std::vector<Variable> split(const Variable& x, int64_t size, int axis) {
  const int64_t total = size_along("split", x, axis);
  if (size < (total == 0 ? 0 : 1)) fail("split: the size is {}; it must be positive", size);
  std::vector<int64_t> sizes = equal_sizes("split", total == 0 ? 1 : (total - 1) / size + 1, size);
  sizes.back() = total - (std::ssize(sizes) - 1) * size;
  return split(x, sizes, axis);
}

std::vector<Variable> split(const Variable& x, const std::vector<int64_t>& sizes, int axis) {
  const int64_t total = size_along("split", x, axis);
  // With many pieces, a whole gradient for each would make a recorded pass quadratic.
  const Variable rows = sizes.size() > 16 ? transpose(x, 0, axis) : Variable();
  const auto piece = [&](int64_t begin, int64_t end) {
    if (!rows.defined()) return slice(x, axis, begin, end);
    const Variable part = detail::slice_rows(rows, begin, end);
    return axis == 0 ? part : transpose(part, 0, axis);
  };
  std::vector<Variable> pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > total - start) {
      fail(
          "split: piece {} has size {}, with {} left of axis {} of {}; the sizes must add up to it",
          pieces.size(), size, total - start, axis, x.shape());
    }
    pieces.push_back(piece(start, start + size));
    start += size;
  }
  if (start != total)
    fail("split: the sizes add up to {}; axis {} of {} has {}", start, axis, x.shape(), total);
  return pieces;
}

int64_t detail::chunk_size(int64_t total, int64_t count) {
  if (count < 1) fail("chunk: the count is {}; it must be positive", count);
  return total == 0 ? 0 : (total - 1) / count + 1;
}

std::vector<Variable> chunk(const Variable& x, int64_t count, int axis) {
  const int64_t total = size_along("chunk", x, axis);
  const int64_t size = detail::chunk_size(total, count);
  return total == 0 ? split(x, equal_sizes("chunk", count, 0), axis) : split(x, size, axis);
}

}  // namespace reel
