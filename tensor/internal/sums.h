#pragma once

#include <cstddef>
#include <span>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/selected_rows.h>

// The kernels of gradient accumulation. Every sum is a left fold, element by element, so its bits
// depend neither on the thread count nor on how many terms a pass over memory takes.
namespace reel::detail {

/// Fills contiguous f32 or f64 `out`, in one pass. The terms, of which there is at least one, have
/// its shape, and any strides and float dtype. It may be one of the first two, and overlaps no
/// other.
void sum_into(const Tensor& out, std::span<const Tensor* const> terms);

/// out = a + b for f32 or f64 in the host's memory, on the calling thread. `out` may be either.
void add_arrays(DType dtype, void* out, const void* a, const void* b, int64_t count);

/// A row of contiguous numbers, and the id that it is summed under.
struct RowRef {
  int64_t id;
  const std::byte* data;
};

/// Where the rows of a tensor lie. It holds a converted copy if they are not contiguous `dtype`.
class RowSource {
 public:
  RowSource(const Tensor& values, DType dtype);
  const std::byte* operator[](int64_t row) const { return first_ + row * stride_; }

 private:
  Tensor values_;
  const std::byte* first_;
  int64_t stride_;
};

/// Row i of contiguous f32 or f64 `out` becomes the sum of `rows` from `starts[i]` up to
/// `starts[i + 1]`, or zero if there are none. The last start is the number of rows.
/// Returns true only if the sums are *modest*: finite, and with a norm far from overflow.
bool sum_groups_into(const Tensor& out, std::span<const RowRef> rows,
                     std::span<const int64_t> starts);

/// As `merge_rows`, for parts that are known to be alike, and leaving the sums widened.
SelectedRows merge_widened(std::span<const SelectedRows> parts);

/// total += merged, where `total` is contiguous, both are f32 or both f64, and they do not overlap.
void add_merged_rows_into(const Tensor& total, const SelectedRows& merged);

}  // namespace reel::detail
