#pragma once

#include <reel/tensor/tensor.h>

// Softmax along another axis than the last, on a CPU. Each lane has a column, so nothing is
// transposed. The tensors are contiguous f32 or f64.
namespace reel::detail {

bool suits_softmax_by_columns(const Shape& shape, int axis);

Tensor softmax_by_columns(const Tensor& logits, int axis, bool is_log);
/// From the result y.
Tensor softmax_gradient_by_columns(const Tensor& grad, const Tensor& y, int axis, bool is_log);

}  // namespace reel::detail
