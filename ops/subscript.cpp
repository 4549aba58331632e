#include <reel/ops/subscript.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/selection.h>
#include <reel/ops/internal/spots.h>
#include <reel/ops/logic.h>
#include <reel/tensor/internal/layout.h>

namespace reel {
namespace {

constexpr const char* kIndexPut = "index_put";

struct PutEverywhere {
  static constexpr const char* name = kIndexPut;

  static void forward_in_place(const Tensor& x, const Tensor& values) { x.copy_from(values); }
  static void backward(BackwardContext& pass) {
    pass.send(0, detail::repeated_number(name, 0, pass.grad().shape(), pass.grad()));
    pass.send(1, pass.take_grad());
  }
};

// As in NumPy, values may have further axes of size 1 in front.
Variable stretched_values(Variable values, const Shape& shape) {
  const Shape given = values.shape();
  const int extra = given.rank() - shape.rank();
  if (extra > 0 && given.part(0, extra).numel() == 1)
    values = reshape(values, given.part(extra, given.rank()));
  detail::broadcast_strides(values.value(), shape, kIndexPut);
  return values.shape() == shape ? values : expand(values, shape);
}

void put_selected(const detail::Selection& selection, const Variable& values, bool accumulate) {
  const Variable& view = selection.view();
  const bool is_single = values.numel() == 1;
  const auto in_order = [&](const Variable& x) { return is_single ? x : selection.reversed(x); };
  if (!selection.has_tensors()) {
    Variable all = in_order(stretched_values(values, view.shape()));
    if (accumulate) all = view.dtype() == DType::boolean ? Variable(view | all) : view + all;
    return run_in_place(PutEverywhere{}, view, all);
  }
  // One value needs no count of the mask, and so no wait for a GPU.
  if (const Tensor mask = is_single && !accumulate ? selection.lone_mask() : Tensor();
      mask.defined()) {
    return run_in_place(PutEverywhere{}, view, where(mask, stretched_values(values, {}), view));
  }
  const auto [spots, flat, shape] = selection.picks();
  const Variable all = stretched_values(values, shape);
  detail::write_at(kIndexPut, view, spots, in_order(shape == flat ? all : reshape(all, flat)),
                   accumulate ? detail::Combine::add : detail::Combine::assign);
}

}  // namespace

Variable Variable::index(const detail::SubscriptList& subscripts) const {
  constexpr const char* kOp = "index";
  const detail::Selection selection(kOp, *this, subscripts);
  if (!selection.has_tensors()) {
    Variable view = selection.reversed(selection.view());
    // Even all of a variable is another one, with hooks and a stop of its own.
    return &view.impl() == &impl() ? reshape(view, shape()) : view;
  }
  const auto [spots, flat, shape] = selection.picks();
  Variable picked = selection.reversed(detail::take_at(kOp, selection.view(), spots));
  return shape == flat ? picked : detail::as_own_result(reshape(picked, shape));
}

void Variable::index_put(const detail::SubscriptList& subscripts, const Variable& values,
                         bool accumulate) const {
  const std::array inputs{this, &values};
  detail::require_dense(kIndexPut, detail::Inputs<2>(inputs));
  detail::mixed_dtype(kIndexPut, value(), values.value());
  put_selected({kIndexPut, *this, subscripts}, cast(values, dtype()), accumulate);
}

void Variable::index_put(const detail::SubscriptList& subscripts, Scalar value,
                         bool accumulate) const {
  detail::require_dense(kIndexPut, *this);
  index_put(subscripts, detail::repeated_number(kIndexPut, value, {}, *this), accumulate);
}

Tensor Tensor::index(const detail::SubscriptList& subscripts) const {
  return Variable(*this).index(subscripts);
}

void Tensor::index_put(const detail::SubscriptList& subscripts, const Tensor& values,
                       bool accumulate) const {
  Variable(*this).index_put(subscripts, values, accumulate);
}

void Tensor::index_put(const detail::SubscriptList& subscripts, Scalar value,
                       bool accumulate) const {
  Variable(*this).index_put(subscripts, value, accumulate);
}

}  // namespace reel
