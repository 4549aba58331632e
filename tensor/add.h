#pragma once

#include <reel/tensor/tensor.h>

// The sums that gradient accumulation is made of. Operands have the same shape and float dtype,
// and any strides. f16 and bf16 are added in f32 and rounded once.
namespace reel {

/// a + b, as a new contiguous tensor.
Tensor dense_add(const Tensor& a, const Tensor& b);

/// total += term, in place. The two may overlap.
void dense_add_into(const Tensor& total, const Tensor& term);

}  // namespace reel
