#include <reel/ops/normalize.h>

#include <limits>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/option_checks.h>
#include <reel/kernels/norms.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/batch_norm.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/layout.h>

namespace reel {
namespace detail {
namespace {

using Kind = NormLayout::Kind;

struct Normalize {
  const char* name;
  Norm norm;
  NormStatistics statistics = {};
  NormStatistics* reported = nullptr;  // For `forward` alone.
  mutable bool keeps_x = true;

  Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) {
    if (x.numel() == 0) return Tensor::empty_like(x);
    Tensor y = normalize(norm, x, weight, bias, statistics);
    if (reported != nullptr) *std::exchange(reported, nullptr) = statistics;
    return y;
  }

  // A frozen batch norm is a plain scaling, and need not keep x.
  void save(SaveContext& tape) const {
    keeps_x = !norm.is_fixed || tape.needs_grad(1);
    if (keeps_x) tape.save_input(0);
    tape.save_input(1);
  }

  void backward(BackwardContext& pass) const {
    if (pass.grad().numel() == 0) {
      for (const int input : {0, 1, 2}) {
        if (!pass.needs_grad(input)) continue;
        pass.send(input, Tensor::zeros(pass.input_shape(input), pass.input_dtype(input),
                                       pass.grad().device()));
      }
      return;
    }
    const auto send = [&](int input, const Variable& gradient) {
      if (!pass.needs_grad(input)) return;
      pass.send(input, cast(gradient, pass.input_dtype(input)));
    };
    if (is_recording()) return backward_in_ops(pass, send);
    const Tensor x = keeps_x ? pass.input_value(0) : pass.grad().value();
    Tensor grad = pass.take_grad().value();
    NormGradients of = norm_gradients(norm, std::move(grad), x, pass.input_value(1), statistics);
    pass.send(0, std::move(of.x));
    send(1, std::move(of.weight));
    send(2, std::move(of.bias));
  }

  // On [samples, groups, the channels of a group, length].
  void backward_in_ops(BackwardContext& pass, const auto& send) const {
    const NormLayout& layout = norm.layout;
    const int64_t groups = layout.channels / layout.group;
    const Shape in_sets{layout.samples, groups, layout.group, layout.length};
    const Shape aligned =
        layout.kind == Kind::rows ? Shape{layout.length} : Shape{groups, layout.group, 1};
    const Axes axes = layout.kind == Kind::channels ? Axes{0, 2, 3} : Axes{2, 3};
    const Variable x = keeps_x ? pass.input(0) : pass.grad();
    const Variable weight = pass.input(1);
    const auto column = [&](const Tensor& pairs, int i) -> Variable {
      return column_by_set(norm, x.value(), weight.value(), pairs, i).reshape({-1, groups, 1, 1});
    };
    const auto centered = [&](const Variable& y) {
      return layout.is_centered ? y - mean(y, axes, true) : y;
    };
    const Tensor& frames = statistics.frames;
    Variable apart = reshape(widen(x), in_sets);
    if (frames.defined()) apart = apart * column(frames, 0) - column(frames, 1);
    apart = norm.is_fixed ? apart - column(statistics.moments, 0) : centered(apart);
    const Variable variance =
        norm.is_fixed ? column(statistics.moments, 1) : mean(apart * apart, axes, true);
    const Variable scale = rsqrt(variance + norm.eps);
    const Variable unit = apart * scale;
    const Variable grad = reshape(widen(pass.grad()), in_sets);
    Variable of_x = grad * reshape(widen(weight), aligned);
    if (!norm.is_fixed) of_x = centered(of_x) - unit * mean(of_x * unit, axes, true);
    of_x = frames.defined() ? of_x * scale * column(frames, 0) : of_x * scale;
    send(0, reshape(of_x, x.shape()));
    if (keeps_x) send(1, reshape(sum_to(grad * unit, aligned), weight.shape()));
    send(2, reshape(sum_to(grad, aligned), weight.shape()));
  }
};

// `given`, checked, or else a constant that stands for none.
Variable parameter_for(const char* op, const Variable& x, const char* what, const Variable& given,
                       const Shape& shape, double neutral) {
  Variable result = or_filled(given, shape, neutral, widened(x.dtype()), x.device());
  require_floats(op, Precision::first, x, result);
  if (result.shape() != shape) {
    fail("{}: the {} is {}; for the input {} it must be {}", op, what, result.shape(), x.shape(),
         shape);
  }
  return result;
}

Variable run(Normalize op, const Variable& x, const Shape& of_parameters, const Variable& weight,
             const Variable& bias) {
  require_non_negative(op.name, "eps", op.norm.eps);
  const Variable scale = parameter_for(op.name, x, "weight", weight, of_parameters, 1);
  const Variable shift = parameter_for(op.name, x, "bias", bias, of_parameters, 0);
  return run_op(std::move(op), x, scale, shift);
}

Variable normalize_rows(const char* op, const Variable& x, const Shape& normalized,
                        const Variable& weight, const Variable& bias, std::optional<double> eps,
                        bool is_centered) {
  require_floats(op, Precision::first, x);
  const int rank = x.shape().rank();
  const int leading = rank - normalized.rank();
  if (leading < 0 || leading == rank || x.shape().part(leading, rank) != normalized) {
    fail("{}: the input is {}; it must end in {}, which has at least one axis", op, x.shape(),
         normalized);
  }
  const double smallest = x.dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  const NormLayout layout{Kind::rows, x.shape().part(0, leading).numel(), 1, normalized.numel(), 1,
                          is_centered};
  return run({op, {layout, eps.value_or(smallest)}}, x, normalized, weight, bias);
}

Shape implied_shape(const char* op, const Variable& x, const Variable& parameter) {
  require_dense(op, x);
  const int rank = x.shape().rank();
  return parameter.defined() ? parameter.shape() : x.shape().part(std::max(rank - 1, 0), rank);
}

NormLayout by_channels(const char* op, Kind kind, const Variable& x) {
  require_floats(op, Precision::first, x);
  const Shape& shape = x.shape();
  if (shape.rank() < 2) fail("{}: the input is {}; it must be [N, C, ...]", op, shape);
  return {kind, shape[0], shape[1], shape.part(2, shape.rank()).numel()};
}

// A copy, so that training may move the running statistics before this call's backward.
Tensor as_moments(const Tensor& mean, const Tensor& variance) {
  Tensor moments = Tensor::empty({mean.numel(), 2}, DType::f64, mean.device());
  for (const int i : {0, 1}) {
    const Tensor& column = i == 0 ? mean : variance;
    note_read(column);
    moments.slice(1, i, i + 1).reshape(mean.shape()).copy_from(column);
  }
  return moments;
}

// The average over the samples of each channel's moments, out of their frames.
NormStatistics averaged_over_samples(const NormLayout& layout, const NormStatistics& each) {
  const auto column = [&](const Tensor& pairs, int i) -> Variable {
    return pairs.slice(1, i, i + 1).reshape({layout.samples, layout.channels});
  };
  Variable center = column(each.moments, 0);
  Variable variance = column(each.moments, 1);
  if (each.frames.defined()) {
    const Variable unit = column(each.frames, 0);
    center = (center + column(each.frames, 1)) / unit;
    variance = variance / unit / unit;
  }
  return {as_moments(mean(center, 0).value(), mean(variance, 0).value()), {}};
}

// Batch norm, whose sets are channels, and instance norm, whose sets are groups of one.
Variable normalize_channels(const char* op, Kind kind, const Variable& x,
                            const Variable& running_mean, const Variable& running_var,
                            const Variable& weight, const Variable& bias,
                            const BatchNormOptions& options, const BatchCount& batches) {
  NormLayout layout = by_channels(op, kind, x);
  require_chance(op, "the momentum", options.momentum);
  require_non_negative(op, "eps", options.eps);
  const auto checked = [&](const char* what, const Variable& given, double neutral) {
    return parameter_for(op, x, what, given, {layout.channels}, neutral);
  };
  const bool is_tracking = running_mean.defined() && running_var.defined();
  if (!is_tracking && (!options.training || running_mean.defined() || running_var.defined())) {
    fail("{}: a running mean or variance is undefined; give both, or {} neither", op,
         kind == Kind::channels ? "in training" : "with use_input_stats");
  }
  const Tensor center = checked("running mean", running_mean, 0).value();
  const Tensor variance = checked("running variance", running_var, 1).value();
  if (!options.training) {
    layout.kind = Kind::channels;
    return run({op, {layout, options.eps, true}, {as_moments(center, variance), {}}}, x,
               {layout.channels}, weight, bias);
  }
  require_writable(center, op);
  require_writable(variance, op);
  const int64_t values = layout.runs_per_set() * layout.length;
  if (values == 1) {
    fail("{}: the input is {}; training needs more than one value for each channel{}", op,
         x.shape(), kind == Kind::channels ? "" : " of a sample");
  }
  NormStatistics statistics;
  Variable y =
      run({op, {layout, options.eps}, {}, &statistics}, x, {layout.channels}, weight, bias);
  // `recompute` runs a function twice for one batch.
  if (is_tracking && statistics.moments.defined() && tracer.replay == nullptr) {
    if (kind == Kind::groups) statistics = averaged_over_samples(layout, statistics);
    const auto momentum = batches.is_cumulative ? std::nullopt : std::optional(options.momentum);
    track({center, variance, batches.count, momentum}, statistics, values);
  }
  return y;
}

}  // namespace
}  // namespace detail

using namespace detail;

Variable layer_norm(const Variable& x, const Shape& normalized, const Variable& weight,
                    const Variable& bias, double eps) {
  return normalize_rows("layer_norm", x, normalized, weight, bias, eps, true);
}

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double eps) {
  return layer_norm(x, implied_shape("layer_norm", x, weight.defined() ? weight : bias), weight,
                    bias, eps);
}

Variable rms_norm(const Variable& x, const Shape& normalized, const Variable& weight,
                  std::optional<double> eps) {
  return normalize_rows("rms_norm", x, normalized, weight, {}, eps, false);
}

Variable rms_norm(const Variable& x, const Variable& weight, std::optional<double> eps) {
  return rms_norm(x, implied_shape("rms_norm", x, weight), weight, eps);
}

Variable group_norm(const Variable& x, int64_t groups, const Variable& weight, const Variable& bias,
                    double eps) {
  constexpr const char* kOp = "group_norm";
  NormLayout layout = by_channels(kOp, Kind::groups, x);
  if (groups < 1 || layout.channels % groups != 0) {
    fail("group_norm: groups is {}; it must be positive, and divide the channels of {}", groups,
         x.shape());
  }
  layout.group = layout.channels / groups;
  return run({kOp, {layout, eps}}, x, {layout.channels}, weight, bias);
}

Variable batch_norm(const Variable& x, const Variable& running_mean, const Variable& running_var,
                    const Variable& weight, const Variable& bias, const BatchNormOptions& options) {
  return counted_batch_norm(x, running_mean, running_var, weight, bias, options, {});
}

Variable detail::counted_batch_norm(const Variable& x, const Variable& running_mean,
                                    const Variable& running_var, const Variable& weight,
                                    const Variable& bias, const BatchNormOptions& options,
                                    const BatchCount& batches) {
  return normalize_channels("batch_norm", Kind::channels, x, running_mean, running_var, weight,
                            bias, options, batches);
}

Variable instance_norm(const Variable& x, const Variable& running_mean, const Variable& running_var,
                       const Variable& weight, const Variable& bias,
                       const InstanceNormOptions& options) {
  return normalize_channels("instance_norm", Kind::groups, x, running_mean, running_var, weight,
                            bias, {options.use_input_stats, options.momentum, options.eps}, {});
}

}  // namespace reel
