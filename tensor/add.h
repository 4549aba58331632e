#pragma once

#include <span>

#include <reel/tensor/selected_rows.h>
#include <reel/tensor/tensor.h>

// The sums that gradient accumulation is made of. Operands have the same shape, float dtype and
// device, and any strides. f16 and bf16 are added in f32 and rounded once.
namespace reel {

/// a + b, as a new contiguous tensor.
Tensor dense_add(const Tensor& a, const Tensor& b);

/// total += term, in place. The two may overlap.
void dense_add_into(const Tensor& total, const Tensor& term);

/// Of one term or more, in one pass over memory and with the bits of ((a + b) + c) + ...
Tensor dense_sum(std::span<const Tensor> terms);

/// dense + rows, as a new contiguous tensor. The rows are merged first.
Tensor add_rows(const Tensor& dense, const SelectedRows& rows);

/// Likewise in place, visiting the listed rows alone. The two may overlap.
void add_rows_into(const Tensor& total, const SelectedRows& rows);

}  // namespace reel
