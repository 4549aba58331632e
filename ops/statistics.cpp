// Reductions of a function of each element: norms, spreads and logsumexp.

#include <algorithm>
#include <cmath>

#include <reel/autograd/internal/mixing.h>
#include <reel/base/internal/option_checks.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/reduction.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/norm.h>

namespace reel {
namespace detail {
namespace {

struct LogOfSummedExps {
  static constexpr const char* name = "logsumexp";
  ReducedAxes reduction;
  DType dtype;
  Tensor largest = {}, totals = {};

  Tensor forward(const Tensor& x) {
    const Shape kept = reduction.shape_after(x.shape(), true);
    largest = fold(Fold::max, x, reduction.axes, kept);
    const Tensor shift = finite_part(largest).value();
    totals = fold(Fold::exps, x, reduction.axes, kept, {.pivot = shift});
    return rounded_to(dtype, (log(totals) + shift).value())
        .reshape(reduction.result_shape(x.shape()));
  }
  static void save(SaveContext& tape) { tape.save_input(0); }
  void backward(BackwardContext& pass) const {
    const Variable x = pass.input(0);
    const Variable grad = widen(reduction.align(pass.grad(), x.shape()));
    const Tensor shift = finite_part(largest).value();
    if (!is_recording()) {
      return pass.send(0, fold_gradient(Fold::exps, x.value(), reduction.axes, {.pivot = shift},
                                        (1 / totals).value(), grad.value()));
    }
    const Tensor is_masked = (grad == 0) & ~isfinite(largest);
    const Variable weights = exp(where(is_masked, 0, widen(x)) - shift);
    pass.send(0, cast(weights * (grad / sum_to(weights, grad.shape())), x.dtype()));
  }
};

// For each sum of squares, a power of two for its deviations that brings it well within range.
Tensor scales_for(const Tensor& squares) {
  const bool is_f64 = squares.dtype() == DType::f64;
  const double up = is_f64 ? 0x1p700 : 0x1p90;
  const Tensor is_tiny = squares < (is_f64 ? kSafeSumOfSquares<double> : kSafeSumOfSquares<float>);
  return where(isfinite(squares), where(is_tiny, up, Tensor::ones_like(squares)), 1 / up).value();
}

// The sum of x's squared deviations from its mean over `divisor`, its root, or x's own norm.
struct SumOfSquares {
  const char* name;
  ReducedAxes reduction;
  DType dtype;
  bool is_centered, is_root;
  double divisor = 1;
  Baseline baseline = {};
  Tensor squares = {};  // Of the scaled deviations.

  Tensor forward(const Tensor& x) {
    if (is_centered && x.numel() > 0) {
      // Measured from one of them, equal numbers are exactly 0, and close ones keep their digits.
      Tensor first = x;
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (reduction.axes[axis]) first = first.slice(axis, 0, 1);
      }
      baseline.pivot = copy_in_order(first, widened(x.dtype()));
    }
    add_squares(x);
    if (!are_known_to_be_in_range(squares)) {
      baseline.scale = scales_for(squares);
      add_squares(x);
    }
    const Variable mean_square = is_centered ? squares / divisor : Variable(squares);
    const Variable result = unscaled(is_root ? sqrt(mean_square) : unscaled(mean_square));
    return rounded_to(dtype, result.value()).reshape(reduction.result_shape(x.shape()));
  }

  void add_squares(const Tensor& x) {
    const Shape kept = reduction.shape_after(x.shape(), true);
    if (is_centered) {
      const Tensor sums =
          fold(Fold::deviations, x, reduction.axes, kept, {baseline.scale, baseline.pivot});
      baseline.center = (sums / static_cast<double>(reduction.length(x.shape()))).value();
    }
    squares = fold(Fold::squares, x, reduction.axes, kept, baseline);
  }

  Variable unscaled(const Variable& x) const {
    return baseline.scale.defined() ? x / baseline.scale : x;
  }

  static void save(SaveContext& tape) { tape.save_input(0); }

  // Of scaled deviations d, the slope is 2 d / (scale divisor), or of the root
  // d / (|d| sqrt(divisor)), which is taken to be 0 at 0.
  void backward(BackwardContext& pass) const {
    const Variable x = pass.input(0);
    Variable grad = widen(reduction.align(pass.grad(), x.shape()));
    const Tensor is_zero = is_root ? squares == 0 : Tensor();
    if (is_root) grad = where(is_zero, 0, grad);
    if (is_centered) grad = grad / (is_root ? std::sqrt(divisor) : divisor / 2);
    if (!is_recording()) {
      const Variable factor =
          is_root ? where(is_zero, 0, rsqrt(squares)) : unscaled(Tensor::ones_like(squares));
      return pass.send(0, fold_gradient(Fold::squares, x.value(), reduction.axes, baseline,
                                        factor.value(), grad.value()));
    }
    const Variable apart = deviations_in_ops(widen(x));
    const Variable slopes =
        is_root ? apart / where(is_zero, 1, dense_norm(apart, {reduction.axes, true}))
                : unscaled(apart);
    pass.send(0, cast(slopes * grad, x.dtype()));
  }

  Variable deviations_in_ops(const Variable& x) const {
    const Variable scale = or_filled(baseline.scale, {}, 1, x.dtype(), x.device());
    if (!baseline.pivot.defined()) return x * scale;
    const Variable shrink = minimum(scale, 1);
    const Variable apart = (x * shrink - baseline.pivot * shrink) * maximum(scale, 1);
    return apart - mean(apart, reduction.list(x.shape()), true);
  }
};

Variable spread_around_mean(const char* op, const Variable& x, const Axes& axes, bool keepdim,
                            double correction, bool is_root) {
  require_non_negative(op, "the correction", correction);
  const ReducedAxes reduction = ReducedAxes::of(op, x, axes, keepdim);
  const auto length = static_cast<double>(reduction.length(x.shape()));
  return run_op(SumOfSquares{op, reduction, dtype_of_sums(op, x), true, is_root,
                             std::max(length - correction, 0.0)},
                x);
}

}  // namespace

Variable dense_norm(const Variable& x, const ReducedAxes& reduction) {
  return run_op(SumOfSquares{"norm", reduction, dtype_of_sums("norm", x), false, true}, x);
}

}  // namespace detail

Variable var(const Variable& x, const Axes& axes, bool keepdim, double correction) {
  return detail::spread_around_mean("var", x, axes, keepdim, correction, false);
}

Variable stddev(const Variable& x, const Axes& axes, bool keepdim, double correction) {
  return detail::spread_around_mean("stddev", x, axes, keepdim, correction, true);
}

Variable logsumexp(const Variable& x, const Axes& axes, bool keepdim) {
  using Op = detail::LogOfSummedExps;
  const detail::ReducedAxes reduction = detail::ReducedAxes::of(Op::name, x, axes, keepdim);
  return run_op(Op{reduction, detail::dtype_of_sums(Op::name, x)}, x);
}

Variable vector_norm(const Variable& x, double order, const Axes& axes, bool keepdim) {
  constexpr const char* kOp = "vector_norm";
  detail::require_positive(kOp, "the order", order);
  const bool is_empty = detail::ReducedAxes::of(kOp, x, axes, keepdim).length(x.shape()) == 0;
  const DType dtype = detail::require_floats(kOp, Precision::high, x);
  if (order == 2) return norm(x, axes, keepdim);
  if (order == 1 || is_empty) return sum(abs(x), axes, keepdim);
  if (std::isinf(order)) return cast(max(abs(x), axes, keepdim), dtype);
  const auto function = [&](const Variable& wide) {
    // The masks keep the slopes at 0, which may be infinite, out of the gradient.
    const auto power = [](const Variable& base, double exponent) {
      const Tensor is_zero = base == 0;
      return where(is_zero, 0, pow(where(is_zero, 1, base), exponent));
    };
    // In units of the largest element, no power overflows, and none that matters underflows.
    const Variable largest = detail::finite_part(max(abs(wide.detach()), axes, true));
    const Variable unit = where(largest == 0, 1, largest);
    const Variable total = sum(power(where(wide < 0, -wide, wide) / unit, order), axes, keepdim);
    return power(total, 1 / order) * reshape(unit, total.shape());
  };
  const detail::WithoutAutocast as_given;
  return cast(function(detail::widen(x)), dtype);
}

}  // namespace reel
