#pragma once

#include <cstddef>
#include <span>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/selected_rows.h>

// The kernels of gradient accumulation. Every sum is a left fold, element by element, so its bits
// depend neither on the thread count nor on how many terms a pass over memory takes.
namespace reel::detail {

/// Fills `out`, which is gapless in any order of axes, in one pass and with one rounding. The
/// terms, of which there is at least one, have its shape, and any strides and float dtype. It may
/// be one of the first two, and overlaps no other.
void sum_into(const Tensor& out, std::span<const Tensor* const> terms);

/// total += term, as `dense_add_into` without its checks. An f32 total also takes f16 and bf16.
void add_widened_into(const Tensor& total, const Tensor& term);

/// out = a + b for f32 or f64 in the host's memory, on the calling thread. `out` may be either.
void add_arrays(DType dtype, void* out, const void* a, const void* b, int64_t count);

/// As `merge_rows`, for parts that are known to be alike. The sums are rounded to `dtype`, which is
/// theirs or its widened form.
SelectedRows merge_as(DType dtype, std::span<const SelectedRows> parts);

/// total += rows, as `add_rows_into` without its checks. An f32 total also takes f16 and bf16.
void add_any_rows_into(const Tensor& total, const SelectedRows& rows);

/// total += merged, where `total` is contiguous and has their widened dtype. They do not overlap.
void add_merged_rows_into(const Tensor& total, const SelectedRows& merged);

}  // namespace reel::detail
