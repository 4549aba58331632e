#pragma once

#include <array>
#include <vector>

#include <reel/autograd/internal/mixing.h>
#include <reel/autograd/op.h>
#include <reel/backend/internal/mixing.h>
#include <reel/ops/conversions.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>

// For ops that are made of other ops, always or for their higher derivatives.
namespace reel::detail {

inline Variable widen(const Variable& x) { return cast(x, widened(x.dtype())); }

inline Variable transposed(const Variable& x) { return transpose(x, -1, -2); }

/// Checks that they are dense floats that go together, and returns the dtype of the result.
template <std::same_as<Variable>... Inputs>
DType require_floats(const char* op, Precision precision, const Inputs&... inputs) {
  const std::array<const Variable*, sizeof...(Inputs)> list{&inputs...};
  require_dense(op, std::span(list));
  for (const Variable* input : list) require_float(op, input->value());
  return result_dtype(op, precision, list);
}

/// For an op that only moves elements. Throws unless they have one dtype, or `Autocast` mixes them.
inline DType mixed_dtype(const char* op, const Tensor& a, const Tensor& b) {
  if (!autocast_mixes(a.dtype(), b.dtype())) require_same_dtype(op, a, b);
  return common_dtype(a.dtype(), b.dtype());
}

/// `given`, or if that is undefined a constant that stands for none, such as a bias of zeros.
inline Variable or_filled(const Variable& given, const Shape& shape, double value, DType dtype,
                          Device device) {
  return given.defined() ? given : Variable(Tensor::full(shape, value, dtype, device));
}

/// x on that device if it is on the CPU, as batches and targets usually are; else as it is.
inline Variable taken_to(Device device, const Variable& x) {
  return x.defined() && x.device() == Device::cpu() ? to(x, device) : x;
}

/// For a product of inputs 0 and 1, each of which is needed only for the other's gradient.
inline void save_factors(SaveContext& tape) {
  if (tape.needs_grad(0)) tape.save_input(1);
  if (tape.needs_grad(1)) tape.save_input(0);
}

using CompositeForm = FunctionRef<Variable(const std::vector<Variable>& inputs)>;

/// The backward of a fused op that saved all of its inputs, by way of the same function in ordinary
/// ops. It is slower than a kernel, and can be differentiated again.
void backward_through(BackwardContext& pass, CompositeForm function);
/// Likewise for a function with a result for each of the op's outputs.
void backward_through_several(
    BackwardContext& pass,
    FunctionRef<std::vector<Variable>(const std::vector<Variable>& inputs)> function);

}  // namespace reel::detail
