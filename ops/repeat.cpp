// Results that hold an element, or a number, many times.

#include <algorithm>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/integers.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/picks.h>
#include <reel/ops/shapes.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

// With that axis `times` as long.
Shape lengthened(const char* op, Shape shape, int axis, int64_t times) {
  if (times < 0) fail("{}: a count is {}; it must not be negative", op, times);
  if (times > kMostTensorElements / std::max<int64_t>(shape.numel(), 1) ||
      __builtin_mul_overflow(shape[axis], times, &shape[axis])) {
    fail("{}: a count of {} is too large; a tensor has at most 2^59 elements", op, times);
  }
  return shape;
}

// x, seen as `compact` and broadcast to `spread`, as a copy of that shape.
Variable spread_copy(const Variable& x, const Shape& compact, const Shape& spread,
                     const Shape& shape) {
  return as_own_result(reshape(clone(expand(reshape(x, compact), spread)), shape));
}

// Each repeated axis gets one in front to broadcast along. One copy takes as many as a shape holds.
Variable tiled(const char* op, const Variable& x, const Shape& sizes, Shape times) {
  Shape compact{1};
  Shape spread{1};
  Shape shape = sizes;
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    if (times[axis] != 1 && compact.rank() + 2 <= kMaxRank) {
      shape = lengthened(op, shape, axis, times[axis]);
      compact = extended(compact, {1, 1});
      spread = extended(spread, {std::exchange(times[axis], 1), 1});
    }
    compact[-1] *= sizes[axis];
    spread[-1] *= sizes[axis];
  }
  const Variable result = spread_copy(x, compact, spread, shape);
  const bool is_done = std::ranges::all_of(times, [](int64_t count) { return count == 1; });
  return is_done ? result : tiled(op, result, shape, times);
}

Shape with_leading_ones(std::span<const int64_t> sizes, size_t rank) {
  Shape shape;
  for (size_t axis = sizes.size(); axis < rank; ++axis) shape.push_back(1);
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

Variable tiled(const char* op, const Variable& x, const std::vector<int64_t>& times) {
  if (times.size() > kMaxRank)
    fail("{}: got {} counts; a tensor has at most {} axes", op, times.size(), kMaxRank);
  return tiled(op, x, with_leading_ones(x.shape(), times.size()),
               with_leading_ones(times, x.rank()));
}

constexpr const char* kInterleave = "repeat_interleave";

// Each position, as often as its count says.
Tensor repeated_positions(const std::vector<int64_t>& counts) {
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0 || count > kMostTensorElements - total) {
      fail("{}: a count is {}; they must not be negative, and add up to at most 2^59", kInterleave,
           count);
    }
    total += count;
  }
  Tensor positions = Tensor::empty({total}, DType::i64, Device::cpu());
  auto* next = positions.output_data<int64_t>();
  for (int64_t i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
  return positions;
}

}  // namespace
}  // namespace detail

Variable repeat(const Variable& x, const std::vector<int64_t>& times) {
  detail::require_dense("repeat", x);
  if (std::ssize(times) < x.rank()) {
    detail::fail("repeat: got {} counts for shape {}; give one for each axis, or use tile",
                 times.size(), x.shape());
  }
  return detail::tiled("repeat", x, times);
}

Variable tile(const Variable& x, const std::vector<int64_t>& times) {
  detail::require_dense("tile", x);
  return detail::tiled("tile", x, times);
}

Variable repeat_interleave(const Variable& x, int64_t times, std::optional<int> axis) {
  using detail::kInterleave;
  detail::require_dense(kInterleave, x);
  if (!axis) return repeat_interleave(flatten(x), times, 0);
  const int index = x.shape().index_of(*axis, kInterleave);
  const Shape shape = detail::lengthened(kInterleave, x.shape(), index, times);
  // The axes up to this one stay apart where they can, as joining strided ones would copy them.
  Shape front = x.shape().part(0, index + 1);
  if (front.rank() + 2 > kMaxRank) front = {front.numel()};
  const int64_t inner = x.shape().part(index + 1, x.rank()).numel();
  return detail::spread_copy(x, detail::extended(front, {1, inner}),
                             detail::extended(front, {times, inner}), shape);
}

Variable repeat_interleave(const Variable& x, const Tensor& times, std::optional<int> axis) {
  using detail::kInterleave;
  detail::require_dense(kInterleave, x);
  detail::require_defined(kInterleave, times, "the tensor of counts");
  if (!axis) return repeat_interleave(flatten(x), times, 0);
  const int index = x.shape().index_of(*axis, kInterleave);
  if (is_floating(times.dtype()) || times.dtype() == DType::boolean || times.rank() > 1 ||
      (times.numel() != 1 && times.numel() != x.shape()[index])) {
    detail::fail(
        "{}: the counts are {} {}; they must be integers, one for all or one for each position "
        "along axis {} of {}",
        kInterleave, times.dtype(), times.shape(), index, x.shape());
  }
  detail::note_read(times);
  const std::vector<int64_t> counts = times.to_vector<int64_t>();
  if (counts.size() == 1) return repeat_interleave(x, counts[0], index);
  const Tensor positions = detail::repeated_positions(counts).to(x.device());
  return run_op(detail::Pick{kInterleave, index, positions}, x);
}

std::vector<Variable> meshgrid(const std::vector<Variable>& vectors, GridIndexing indexing) {
  if (vectors.empty() || vectors.size() > kMaxRank)
    detail::fail("meshgrid: got {} vectors; it takes from 1 to {}", vectors.size(), kMaxRank);
  Shape grid;
  for (const Variable& vector : vectors) {
    detail::require_dense("meshgrid", vector, grid.rank());
    detail::require_same_device("meshgrid", vectors[0].value(), vector.value());
    detail::mixed_dtype("meshgrid", vectors[0].value(), vector.value());
    if (vector.rank() > 1) {
      detail::fail("meshgrid: input {} is {}; it must be a vector or a single number", grid.rank(),
                   vector.shape());
    }
    grid.push_back(vector.shape().numel());
  }
  const bool swaps = indexing == GridIndexing::xy && grid.rank() > 1;
  if (swaps) std::swap(grid[0], grid[1]);
  const Shape ones = detail::with_leading_ones({}, vectors.size());
  std::vector<Variable> results;
  for (int i = 0; i < grid.rank(); ++i) {
    const int axis = swaps && i < 2 ? 1 - i : i;
    results.push_back(expand(reshape(vectors[i], detail::resized(ones, axis, grid[axis])), grid));
  }
  return results;
}

Tensor full_like(const Variable& x, Scalar value, std::optional<DType> dtype) {
  detail::require_defined("full_like", x);
  detail::require_fit("full_like", dtype.value_or(x.dtype()), value);
  return Tensor::full(x.shape(), value, dtype.value_or(x.dtype()), x.device());
}

}  // namespace reel
