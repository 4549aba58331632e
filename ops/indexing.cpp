#include <reel/ops/indexing.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/kernels/indexing.h>
#include <reel/ops/internal/lookup.h>
#include <reel/ops/internal/picks.h>
#include <reel/ops/internal/reduction.h>
#include <reel/ops/internal/spots.h>
#include <reel/ops/reduce.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace {

struct IndexSelect {
  static constexpr const char* name = "index_select";
  int axis;
  Tensor ids;

  Tensor forward(const Tensor& x) const {
    return axis == 0 && x.is_contiguous() ? take_rows(x, ids) : detail::pick_along(x, axis, ids);
  }
  void backward(BackwardContext& pass) const {
    const Variable rows = transpose(pass.grad(), 0, axis);
    detail::send_dense(pass, detail::as_rows(pass.input_shape(0)[axis], ids, rows), axis);
  }
};

struct Flip {
  static constexpr const char* name = "flip";
  detail::AxisSet axes;

  Tensor forward(const Tensor& x) const { return detail::reversed_copy(x, axes); }
  void backward(BackwardContext& pass) const { pass.send(0, run_op(*this, pass.grad())); }
};

}  // namespace

Variable index_select(const Variable& x, int axis, const Tensor& indices) {
  constexpr const char* kOp = IndexSelect::name;
  detail::require_dense(kOp, x);
  axis = x.shape().index_of(axis, kOp);
  const Tensor ids = detail::ids_for(kOp, indices, x.shape()[axis]);
  if (indices.rank() > 1) {
    detail::fail("index_select: the indices are {}; they must be a vector", indices.shape());
  }
  return run_op(IndexSelect{axis, detail::brought_to(kOp, x.value(), ids)}, x);
}

Variable gather(const Variable& x, int axis, const Tensor& indices) {
  constexpr const char* kOp = "gather";
  detail::require_dense(kOp, x);
  axis = x.shape().index_of(axis, kOp);
  const Tensor positions = detail::positions_along(kOp, x, axis, indices);
  return run_op(detail::Pick{kOp, axis, positions},
                detail::cut_to(kOp, indices.shape(), x, "the input", axis));
}

Variable masked_select(const Variable& x, const Variable& mask) {
  constexpr const char* kOp = "masked_select";
  const auto [whole, spots] = detail::under_mask(kOp, x, mask);
  return detail::take_at(kOp, whole, spots);
}

Variable flip(const Variable& x, const Axes& axes) {
  detail::require_dense("flip", x);
  return run_op(Flip{detail::checked_axes(Flip::name, x.shape(), axes)}, x);
}

Tensor one_hot(const Tensor& labels, std::optional<int64_t> classes) {
  constexpr const char* kOp = "one_hot";
  detail::require_defined(kOp, labels, "the tensor of labels");
  if (classes ? *classes < 1 : labels.numel() == 0) {
    detail::fail(
        "one_hot: got {} labels and {} classes; it needs a class, or a label to count them by",
        labels.numel(), classes.value_or(0));
  }
  const Tensor checked =
      detail::checked_indices(kOp, labels, "label", classes.value_or(INT64_MAX), "classes");
  const int64_t width = classes ? *classes : max(checked).value().to_vector<int64_t>()[0] + 1;
  const Shape shape = detail::extended(labels.shape(), {width});
  const Shape column{labels.numel(), 1};
  const Tensor ones = Tensor::ones(column, DType::i64, labels.device());
  return detail::sums_at(ones, 1, checked.reshape(column), {labels.numel(), width}).reshape(shape);
}

}  // namespace reel
