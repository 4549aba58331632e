// Joining variables along an axis.

#include <reel/autograd/op.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>

namespace reel {
namespace {

struct Concat {
  static constexpr const char* name = "concat";
  int axis;
  detail::ScratchVector<int64_t> starts = {0};

  Tensor forward(std::span<const Tensor> parts) {
    Shape shape = parts[0].shape();
    axis = shape.index_of(axis, name);
    for (const Tensor& part : parts) {
      detail::require_same_dtype(name, parts[0], part);
      if (part.rank() == shape.rank()) shape[axis] = part.shape()[axis];
      if (part.shape() != shape) {
        detail::fail("concat: the parts {} and {} may differ along axis {} alone", parts[0].shape(),
                     part.shape(), axis);
      }
      starts.push_back(starts.back() + shape[axis]);
    }
    shape[axis] = starts.back();
    Tensor whole = Tensor::empty(shape, parts[0].dtype(), parts[0].device());
    for (size_t i = 0; i < parts.size(); ++i) {
      whole.slice(axis, starts[i], starts[i + 1]).copy_from(parts[i]);
    }
    return whole;
  }
  void backward(BackwardContext& pass) const {
    for (int i = 0; i < pass.input_count(); ++i) {
      if (pass.needs_grad(i)) pass.send(i, slice(pass.grad(), axis, starts[i], starts[i + 1]));
    }
  }
};

}  // namespace

Variable concat(const std::vector<Variable>& parts, int axis) {
  if (parts.empty()) detail::fail("concat: there are no parts; it needs at least one");
  if (autocast_dtype() == DType::f32) return run_op(Concat{axis}, parts);
  std::vector<Variable> alike = parts;
  for (const Variable& part : parts) alike[0] = detail::promoted(alike[0], part);
  for (Variable& part : alike) part = detail::promoted(part, alike[0]);
  return run_op(Concat{axis}, alike);
}

Variable stack(const std::vector<Variable>& parts, int axis) {
  if (parts.empty()) detail::fail("stack: there are no parts; it needs at least one");
  std::vector<Variable> slices;
  for (const Variable& part : parts) {
    detail::require_dense("stack", part, slices.size());
    if (part.shape() != parts[0].shape()) {
      detail::fail("stack: part {} is {} and part 0 is {}; their shapes must be equal",
                   slices.size(), part.shape(), parts[0].shape());
    }
    if (autocast_dtype() == DType::f32)
      detail::require_same_dtype("stack", parts[0].value(), part.value());
    const int rank = part.shape().rank() + 1;
    if (axis < -rank || axis >= rank) {
      detail::fail("stack: axis {} is out of range for parts of {}; it must be from {} to {}", axis,
                   part.shape(), -rank, rank - 1);
    }
    slices.push_back(unsqueeze(part, axis));
  }
  return concat(slices, axis);
}

}  // namespace reel
