#include <reel/nn/normalize.h>

#include <algorithm>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/internal/batch_norm.h>
#include <reel/ops/internal/sliding.h>
#include <reel/ops/normalize.h>

namespace reel::nn {

Normalization::Normalization(const char* layer, const Shape& of_parameters,
                             const NormOptions& options) {
  if (of_parameters.rank() == 0 || *std::ranges::min_element(of_parameters) < 0) {
    detail::fail("{}: the size is {}; it needs an axis, and must not be negative", layer,
                 of_parameters);
  }
  detail::require_non_negative(layer, "eps", options.eps);
  if (!options.affine) return;
  set_weight(Tensor::ones(of_parameters, options.dtype));
  if (options.bias) set_bias(Tensor::zeros(of_parameters, options.dtype));
}

LayerNorm::LayerNorm(const Shape& normalized, const NormOptions& options)
    : Normalization("LayerNorm", normalized, options), normalized_(normalized), eps_(options.eps) {}

Variable LayerNorm::forward(const Variable& x) {
  return layer_norm(x, normalized_, weight(), bias(), eps_);
}

RMSNorm::RMSNorm(const Shape& normalized, const RMSNormOptions& options)
    : Normalization("RMSNorm", normalized,
                    {options.eps.value_or(0), options.affine, false, options.dtype}),
      normalized_(normalized),
      eps_(options.eps) {}

Variable RMSNorm::forward(const Variable& x) { return rms_norm(x, normalized_, weight(), eps_); }

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const NormOptions& options)
    : Normalization("GroupNorm", {channels}, options), groups_(groups), eps_(options.eps) {
  if (groups < 1 || channels % groups != 0) {
    detail::fail(
        "GroupNorm: got {} groups of {} channels; the groups must be positive and divide them",
        groups, channels);
  }
}

Variable GroupNorm::forward(const Variable& x) {
  return group_norm(x, groups_, weight(), bias(), eps_);
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormLayerOptions& options)
    : Normalization("BatchNorm", {channels}, {options.eps, options.affine, true, options.dtype}),
      options_(options) {
  detail::require_chance("BatchNorm", "the momentum", options.momentum.value_or(0));
  if (!options.track_running_stats) return;
  mean_ = add_buffer("running_mean", Tensor::zeros({channels}, options.dtype));
  variance_ = add_buffer("running_var", Tensor::ones({channels}, options.dtype));
  batches_ = add_buffer("num_batches_tracked", Tensor::zeros({}, DType::i64));
}

Variable BatchNorm::forward(const Variable& x) {
  const detail::BatchCount batches{batches_.defined() ? batches_.value() : Tensor(),
                                   !options_.momentum};
  return detail::counted_batch_norm(
      x, mean_, variance_, weight(), bias(),
      {is_training() || !mean_.defined(), options_.momentum.value_or(0), options_.eps}, batches);
}

InstanceNorm::InstanceNorm(const char* layer, int rank, int64_t channels,
                           const InstanceNormLayerOptions& options)
    : Normalization(layer, {channels}, {options.eps, options.affine, options.bias, options.dtype}),
      layer_(layer),
      rank_(rank),
      channels_(channels),
      options_(options) {
  detail::require_chance(layer, "the momentum", options.momentum);
  if (!options.track_running_stats) return;
  mean_ = add_buffer("running_mean", Tensor::zeros({channels}, options.dtype));
  variance_ = add_buffer("running_var", Tensor::ones({channels}, options.dtype));
  add_buffer("num_batches_tracked", Tensor::zeros({}, DType::i64));
}

Variable InstanceNorm::forward(const Variable& x) {
  return detail::as_batch(layer_, x, rank_, [&](const Variable& batch) {
    if (batch.shape()[1] != channels_)
      detail::fail("{}: the input is {}; it must have {} channels", layer_, x.shape(), channels_);
    return instance_norm(batch, mean_, variance_, weight(), bias(),
                         {is_training() || !mean_.defined(), options_.momentum, options_.eps});
  });
}

}  // namespace reel::nn
