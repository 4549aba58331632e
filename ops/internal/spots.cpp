#include <reel/ops/internal/spots.h>

#include <algorithm>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/kernels/places.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

struct TakeAt {
  const char* name;
  Spots spots;

  Tensor forward(const Tensor& x) const { return pick_at(x, spots); }

  void backward(BackwardContext& pass) const {
    const Variable& grad = pass.grad();
    // In place where possible, or n reads would cost n whole gradients.
    if (const Tensor* sum = pass.partial_sum_in_any_order(0))
      return combine_at(*sum, spots, grad.value(), Combine::add);
    pass.send(0, written_at(name, repeated_number(name, 0, pass.input_shape(0), grad), spots, grad,
                            spots.are_distinct ? Combine::assign : Combine::add));
  }
};

// The transpose of assigning: what is left of x, and what was taken out of it.
struct TakeOutAt {
  static constexpr const char* name = "take_out";
  Spots spots;
  Shape of_taken = {};

  std::array<Tensor, 2> forward(const Tensor& x) {
    Tensor rest = copy_in_order(x, x.dtype());
    Tensor taken = take_out_at(rest, spots);
    of_taken = taken.shape();
    return {std::move(rest), std::move(taken)};
  }

  void backward(BackwardContext& pass) const {
    const auto grad_of = [&](int output, const Shape& shape) {
      if (pass.grad(output).defined()) return pass.grad(output);
      return repeated_number(name, 0, shape, pass.grad(1 - output));
    };
    pass.send(0, written_at(name, grad_of(0, pass.input_shape(0)), spots, grad_of(1, of_taken),
                            Combine::assign));
  }
};

struct WriteAt {
  const char* name;
  Spots spots;
  Combine how;

  Tensor forward(const Tensor& x, const Tensor& values) const {
    const bool sums_halves = how == Combine::add && is_half(x.dtype());
    const Tensor result = copy_in_order(x, sums_halves ? DType::f32 : x.dtype());
    combine_at(result, spots, values, how);
    return sums_halves ? copy_in_order(result, x.dtype()) : result;
  }
  void forward_in_place(const Tensor& x, const Tensor& values) const {
    combine_at(x, spots, values, how);
  }

  void backward(BackwardContext& pass) const {
    Variable grad = pass.take_grad();
    if (how == Combine::add || (spots.are_distinct && !pass.needs_grad(0))) {
      if (pass.needs_grad(1)) pass.send(1, take_at(name, grad, spots));
    } else if (is_reusable(grad)) {
      pass.send(1, take_out_at(grad.value(), spots));
    } else {
      auto [rest, taken] = run_op(TakeOutAt{spots}, grad);
      pass.send(1, std::move(taken));
      grad = std::move(rest);
    }
    pass.send(0, std::move(grad));
  }
};

}  // namespace

Tensor positions_along(const char* op, const Variable& x, int axis, const Tensor& indices) {
  require_defined(op, indices, "the tensor of indices");
  note_read(indices);
  return brought_to(op, x.value(),
                    checked_indices(op, indices.clone(), "index", x.shape()[axis], "positions"));
}

Variable cut_to(const char* op, const Shape& indices, Variable x, const char* what, int free_axis) {
  const Shape whole = x.shape();
  for (int axis = 0; axis < std::max(indices.rank(), whole.rank()); ++axis) {
    if (indices.rank() != whole.rank() || (axis != free_axis && indices[axis] > whole[axis])) {
      fail("{}: the indices {} do not fit {} {}; they must have as many axes, and be no larger{}",
           op, indices, what, whole, free_axis < 0 ? "" : " along the other ones");
    }
    if (axis != free_axis && indices[axis] < whole[axis]) x = slice(x, axis, 0, indices[axis]);
  }
  return x;
}

std::pair<Variable, Spots> under_mask(const char* op, const Variable& x, const Variable& mask) {
  require_dense(op, x);
  require_dense(op, mask, 1);
  require_boolean(op, mask.value());
  note_read(mask.value());
  Shape shape = broadcast(x.shape(), mask.shape(), op);
  if (shape.rank() == 0) shape = {1};
  const Tensor positions = brought_to(op, x.value(), true_positions(mask.value().expand(shape)));
  return {x.shape() == shape ? x : expand(x, shape),
          {0, positions, (1U << shape.rank()) - 1, true}};
}

Variable take_at(const char* op, const Variable& x, const Spots& spots) {
  return run_op(TakeAt{op, spots}, x);
}

Variable written_at(const char* op, const Variable& x, const Spots& spots, const Variable& values,
                    Combine how) {
  return run_op(WriteAt{op, spots, how}, x, values);
}

void write_at(const char* op, const Variable& x, const Spots& spots, const Variable& values,
              Combine how) {
  run_in_place(WriteAt{op, spots, how}, x, values);
}

Variable repeated_number(const char* op, Scalar number, const Shape& shape, const Variable& like) {
  return as_element(op, number, like.dtype(), like.device()).expand(shape);
}

}  // namespace reel::detail
