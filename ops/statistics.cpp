// Reductions that are made of the others.

#include <algorithm>
#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/reduction.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>

namespace reel {
namespace detail {
namespace {

// Multiplies halves until one is left. It never divides, so its derivatives hold at zeros.
Variable product_by_halves(const Variable& x, const ReducedAxes& reduction) {
  Variable rest = x;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    while (reduction.axes[axis] && rest.shape()[axis] > 1) {
      const int64_t half = rest.shape()[axis] / 2;
      const Variable odd_one = slice(rest, axis, 2 * half, INT64_MAX);
      rest = slice(rest, axis, 0, half) * slice(rest, axis, half, 2 * half);
      if (odd_one.shape()[axis] > 0) rest = concat({rest, odd_one}, axis);
    }
  }
  return reshape(rest, reduction.result_shape(x.shape()));
}

struct Prod {
  static constexpr const char* name = "prod";
  static constexpr Precision precision = Precision::high;
  ReducedAxes reduction;

  Tensor forward(const Tensor& x) const {
    if (x.numel() == 0)
      return Tensor::ones(reduction.result_shape(x.shape()), x.dtype(), x.device());
    return product_by_halves(x, reduction).value().clone();
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const Tensor has_zero = any(pass.input_value(0) == 0);
    const Variable x = pass.input(0);
    const auto quotient_by = [&](const Variable& divisor) {
      return reduction.align(pass.grad(), x.shape()) *
             (reduction.align(pass.output(), x.shape()) / divisor);
    };
    // Asking a GPU which case it is would mean waiting, so there one of two gradients is zero.
    if (!x.device().is_cpu() && x.shape().numel() > 0) {
      pass.send(0, where(has_zero, 0, quotient_by(where(has_zero, 1, x))));
    } else if (x.shape().numel() == 0 || has_zero.item() == 0) {
      return pass.send(0, quotient_by(x));
    }
    backward_through(pass, [&](const auto& inputs) {
      return product_by_halves(where(has_zero, inputs[0], 1), reduction);
    });
  }
};

// `spread(deviations, degrees of freedom)`.
template <class Spread>
Variable around_mean(const char* op, const Variable& x, const Axes& axes, double correction,
                     const Spread& spread) {
  require_non_negative(op, "the correction", correction);
  const int64_t length = ReducedAxes::of(op, x, axes, false).length(x.shape());
  const auto function = [&](const Variable& wide) {
    return spread(wide - mean(wide, axes, true),
                  std::max(static_cast<double>(length) - correction, 0.0));
  };
  return compose(op, Precision::high, function, x);
}

Tensor count_true(const char* op, const Variable& mask, const Axes& axes, bool keepdim) {
  require_dense(op, mask);
  require_boolean(op, mask.value());
  checked_axes(op, mask.shape(), axes);
  return sum(mask, axes, keepdim).value();
}

}  // namespace
}  // namespace detail

Variable prod(const Variable& x, const Axes& axes, bool keepdim) {
  return run_op(detail::Prod{detail::ReducedAxes::of("prod", x, axes, keepdim)}, x);
}

Variable var(const Variable& x, const Axes& axes, bool keepdim, double correction) {
  return detail::around_mean("var", x, axes, correction, [&](const Variable& apart, double free) {
    return sum(pow(apart, 2), axes, keepdim) / free;
  });
}

Variable stddev(const Variable& x, const Axes& axes, bool keepdim, double correction) {
  return detail::around_mean("stddev", x, axes, correction,
                             [&](const Variable& apart, double free) {
                               return norm(apart, axes, keepdim) / std::sqrt(free);
                             });
}

Variable logsumexp(const Variable& x, const Axes& axes, bool keepdim) {
  constexpr const char* kOp = "logsumexp";
  const detail::ReducedAxes reduction = detail::ReducedAxes::of(kOp, x, axes, keepdim);
  const auto function = [&](const Variable& wide) {
    const Tensor largest = fold(detail::Fold::max, wide.value(), reduction.axes,
                                reduction.shape_after(x.shape(), true));
    const Variable shift = where(isinf(largest), 0, largest);
    const Variable total = sum(exp(wide - shift), axes, keepdim);
    return log(total) + reshape(shift, total.shape());
  };
  return detail::compose(kOp, Precision::high, function, x);
}

Variable vector_norm(const Variable& x, double order, const Axes& axes, bool keepdim) {
  constexpr const char* kOp = "vector_norm";
  detail::require_positive(kOp, "the order", order);
  const bool is_empty = detail::ReducedAxes::of(kOp, x, axes, keepdim).length(x.shape()) == 0;
  const auto function = [&](const Variable& wide) {
    if (order == 2) return norm(wide, axes, keepdim);
    const Variable sizes = abs(wide);
    if (order == 1 || is_empty) return sum(sizes, axes, keepdim);
    if (std::isinf(order)) return max(sizes, axes, keepdim);
    // The masks keep the slopes at 0, which may be infinite, out of the gradient.
    const auto power = [](const Variable& base, double exponent) {
      const Tensor is_zero = base == 0;
      return where(is_zero, 0, pow(where(is_zero, 1, base), exponent));
    };
    return power(sum(power(where(wide < 0, -wide, wide), order), axes, keepdim), 1 / order);
  };
  return detail::compose(kOp, Precision::high, function, x);
}

Tensor any(const Variable& mask, const Axes& axes, bool keepdim) {
  return detail::count_true("any", mask, axes, keepdim) != 0;
}

Tensor all(const Variable& mask, const Axes& axes, bool keepdim) {
  detail::require_dense("all", mask);
  detail::require_boolean("all", mask.value());
  return detail::count_true("all", ~mask, axes, keepdim) == 0;
}

}  // namespace reel
