#include <reel/ops/indexing.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/ops/internal/lookup.h>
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

struct IndexSelect {
  static constexpr const char* name = "index_select";
  int axis;
  Tensor ids;

  Tensor forward(const Tensor& x) const {
    return take_rows(x.transpose(0, axis), ids).transpose(0, axis).contiguous();
  }
  void backward(BackwardContext& pass) const {
    const Variable rows = transpose(pass.grad(), 0, axis);
    detail::send_dense(pass, detail::as_rows(pass.input_shape(0)[axis], ids, rows), axis);
  }
};

}  // namespace

Variable concat(const std::vector<Variable>& parts, int axis) {
  if (parts.empty()) detail::fail("concat: there are no parts; it needs at least one");
  return run_op(Concat{axis}, parts);
}

Variable index_select(const Variable& x, int axis, const Tensor& indices) {
  constexpr const char* kOp = IndexSelect::name;
  detail::require_dense(kOp, x);
  axis = x.shape().index_of(axis, kOp);
  const Tensor ids = detail::ids_for(kOp, indices, x.shape()[axis]);
  if (indices.rank() > 1) {
    detail::fail("index_select: the indices are {}; they must be a vector", indices.shape());
  }
  return run_op(IndexSelect{axis, ids}, x);
}

}  // namespace reel
