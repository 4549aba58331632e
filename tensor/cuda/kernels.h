#pragma once

#include <span>

#include <reel/backend/cuda/gpu.h>
#include <reel/backend/internal/squares.h>
#include <reel/tensor/internal/samplers.h>
#include <reel/tensor/selected_rows.h>

// The GPU's side of tensors. What has a namesake in `detail` keeps its contract. All tensors of a
// call are on one GPU, and none of these waits for it unless it says so.
namespace reel::detail::gpu {

/// `source`, read with these strides and converted, into a `target` that it does not overlap.
void copy(const Tensor& source, const Strides& strides, const Tensor& target);
/// `element` is one number of the target's dtype, on the CPU.
void fill(const Tensor& target, const Tensor& element);

/// A copy of contiguous i64 `indices` with 0 for each that is out of range, which is noted as an
/// `IndexFault`. The count is positive.
Tensor checked_indices(const char* op, const Tensor& indices, const char* item, int64_t count,
                       const char* units);
/// Fills contiguous `result` from along an axis of x. The positions are contiguous i64 and checked:
/// a vector, or else of the result's shape.
void pick(const Tensor& x, int axis, const Tensor& positions, const Tensor& result);
/// The transpose of that. It adds contiguous values to contiguous `sums`, in their order.
void add_at(const Tensor& sums, int axis, const Tensor& positions, const Tensor& values);
/// Where each id is among `sorted` ones, or their count if it is not.
Tensor places_of(const Tensor& ids, const Tensor& sorted);

void sum_into(const Tensor& out, std::span<const Tensor* const> terms);
/// Row i of `out` becomes the sum from the left of the rows of `table` at `ids[starts[i]]` up to
/// `ids[starts[i + 1]]`. Both are contiguous. Factors, one for each id, are as in a `RowRecipe`.
void sum_groups_into(const Tensor& out, const Tensor& table, const Tensor& ids,
                     const Tensor& starts, bool takes_means = false, const Tensor& factors = {});
void add_merged_rows_into(const Tensor& total, const SelectedRows& merged);
/// It leaves out the id `dropped`. The result is padded.
SelectedRows merge_as(DType dtype, std::span<const SelectedRows> parts, int64_t dropped = -1);
/// It waits.
Squares sum_of_squares(const Tensor& values);

/// Fills contiguous floats from the blocks of a stream.
void draw(Distribution distribution, const PhiloxPlace& first, const Tensor& out);
void flip_coins(const PhiloxPlace& first, double chance, const Tensor& flips);

/// Contiguous i64, in the stable order of their lowest `bits` bits taken as unsigned.
struct SortedKeys {
  Tensor keys;
  Tensor order;  ///< Where each one was.
};
SortedKeys sort_keys(const Tensor& keys, int bits);
/// Of contiguous i64, each including its own element.
Tensor running_totals(const Tensor& terms);

}  // namespace reel::detail::gpu
