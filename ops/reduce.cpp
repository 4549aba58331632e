#include <reel/ops/reduce.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/fold.h>
#include <reel/ops/internal/formula.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/norm.h>
#include <cmath>
#include <limits>

namespace reel {
namespace detail {
namespace {

// The checked axes of one reduction.
struct Reduction {
  AxisSet axes;
  bool keepdim;

  Shape result_shape(const Shape& input) const { return shape_after(input, keepdim); }

  Shape shape_after(const Shape& input, bool keep) const {
    Shape shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!axes[axis] || keep) shape.push_back(axes[axis] ? 1 : input[axis]);
    }
    return shape;
  }

  int64_t length(const Shape& input) const {
    int64_t count = 1;
    for (int axis = 0; axis < input.rank(); ++axis) count *= axes[axis] ? input[axis] : 1;
    return count;
  }

  // A result, or its gradient, in a shape that broadcasts against the input.
  Variable align(const Variable& result, const Shape& input) const {
    return reshape(result, shape_after(input, true));
  }
};

Reduction check_reduction(const char* op, const Variable& x, const Axes& axes, bool keepdim) {
  require_defined(op, x);
  require_real(op, stored_values(x));
  Reduction reduction{{}, keepdim};
  for (const int axis : axes.list()) {
    // As in PyTorch, a single number may be reduced over axis 0 or -1.
    const bool is_scalar_axis = x.shape().rank() == 0 && (axis == 0 || axis == -1);
    const int index = is_scalar_axis ? 0 : x.shape().index_of(axis, op);
    if (reduction.axes[index])
      fail("{}: axis {} of shape {} is listed twice", op, index, x.shape());
    reduction.axes.set(index);
  }
  if (axes.list().empty()) reduction.axes.set();
  return reduction;
}

Reduction check_maximum(const char* op, const Variable& x, const Axes& axes, bool keepdim) {
  const Reduction reduction = check_reduction(op, x, axes, keepdim);
  if (reduction.length(x.shape()) == 0) {
    fail("{}: shape {} is empty along a reduced axis, so it has no maximum", op, x.shape());
  }
  return reduction;
}

struct Sum {
  static constexpr const char* name = "sum";
  Reduction reduction;

  Tensor forward(const Tensor& x) const {
    return fold(Fold::sum, x, reduction.axes, reduction.result_shape(x.shape()));
  }
  void backward(BackwardContext& pass) const {
    const Shape& shape = pass.input_shape(0);
    pass.send(0, expand(reduction.align(pass.grad(), shape), shape));
  }
};

struct Max {
  static constexpr const char* name = "max";
  Reduction reduction;

  Tensor forward(const Tensor& x) const {
    return fold(Fold::max, x, reduction.axes, reduction.result_shape(x.shape()));
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const Variable x = pass.input_value(0);
    const Variable is_max = (x == reduction.align(pass.output_value(), x.shape())) | is_nan(x);
    const Variable share = pass.grad() / run_op(Sum{reduction}, is_max);
    pass.send(0, zero_where(is_max == 0, reduction.align(share, x.shape())));
  }
};

struct Norm {
  static constexpr const char* name = "norm";
  Reduction reduction;

  Tensor forward(const Tensor& x) const {
    const Shape shape = reduction.result_shape(x.shape());
    if (shape.numel() == 1 || x.numel() == 0) {
      return Tensor::full(shape, static_cast<double>(std::sqrt(sum_of_squares(x))), x.dtype());
    }
    // In units of the largest element, no square overflows, and none that matters underflows.
    const Reduction kept{reduction.axes, true};
    const Variable unit = visit_real(x.dtype(), [&]<class T>() {
      using Limits = std::numeric_limits<T>;
      return clamp(run_op(Max{kept}, abs(x)), Limits::min(), Limits::max());
    });
    return (sqrt(run_op(Sum{kept}, pow(x / unit, 2))) * unit).value().reshape(shape);
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const Variable x = pass.input(0);
    const Variable length = reduction.align(pass.output(), x.shape());
    const Variable is_zero = length == 0;
    const Variable direction = x / (length + is_zero);
    pass.send(0, zero_where(is_zero, reduction.align(pass.grad(), x.shape())) * direction);
  }
};

// Of a sparse variable it reads the listed rows alone.
template <class Op>
Variable reduce(const Variable& x, const Reduction& reduction) {
  const auto of_dense = [&](const Variable& values) { return run_op(Op{reduction}, values); };
  if (x.is_dense()) return of_dense(x);
  if (!reduction.axes[0]) return to_dense(map_values(x, of_dense));
  const Variable unique = merged(x);
  const Variable rows = rows_at(unique, unique.selected_rows().rows());
  if (!std::same_as<Op, Max> || rows.shape() == x.shape()) return of_dense(rows);
  Shape one_row = x.shape();
  one_row[0] = 1;
  return of_dense(concat({rows, Tensor::zeros(one_row, x.dtype())}, 0));
}

}  // namespace
}  // namespace detail

Variable sum(const Variable& x, const Axes& axes, bool keepdim) {
  return detail::reduce<detail::Sum>(x, detail::check_reduction("sum", x, axes, keepdim));
}

Variable mean(const Variable& x, const Axes& axes, bool keepdim) {
  const detail::Reduction reduction = detail::check_reduction("mean", x, axes, keepdim);
  return detail::reduce<detail::Sum>(x, reduction) /
         static_cast<double>(reduction.length(x.shape()));
}

Variable max(const Variable& x, const Axes& axes, bool keepdim) {
  return detail::reduce<detail::Max>(x, detail::check_maximum("max", x, axes, keepdim));
}

Variable norm(const Variable& x, const Axes& axes, bool keepdim) {
  return detail::reduce<detail::Norm>(x, detail::check_reduction("norm", x, axes, keepdim));
}

Tensor argmax(const Variable& x, const Axes& axes, bool keepdim) {
  detail::require_dense("argmax", x);
  const detail::Reduction reduction = detail::check_maximum("argmax", x, axes, keepdim);
  return detail::find_maxima(x.value(), reduction.axes, reduction.result_shape(x.shape()));
}

Variable sum_to(const Variable& x, const Shape& shape) {
  detail::require_defined("sum_to", x);
  if (x.shape() == shape) return x;
  if (broadcast(shape, x.shape(), "sum_to") != x.shape()) {
    detail::fail("sum_to: cannot sum {} to {}, which does not broadcast to it", x.shape(), shape);
  }
  // f16 and bf16 get here as the gradients of expand.
  if (is_floating(x.dtype()) && !detail::is_real(x.dtype())) {
    return cast(sum_to(cast(x, DType::f32), shape), x.dtype());
  }
  detail::require_real("sum_to", detail::stored_values(x));
  detail::Reduction reduction{{}, true};
  const int added = x.shape().rank() - shape.rank();
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    reduction.axes[axis] = axis < added || shape[axis - added] == 1;
  }
  return detail::as_own_result(reshape(detail::reduce<detail::Sum>(x, reduction), shape));
}

}  // namespace reel
