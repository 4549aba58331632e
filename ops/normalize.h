#pragma once

#include <optional>

#include <reel/autograd/variable.h>

// Normalizations of floats: (x - mean) / sqrt(variance + eps) * weight + bias. The weight and the
// bias may each be undefined, and may be f32 where x is f16 or bf16. They stay accurate however
// large x is, and equal numbers give exactly the bias.
namespace reel {

/// Over x's last axes, whose sizes are `normalized`. That is also the weight's and the bias's
/// shape.
Variable layer_norm(const Variable& x, const Shape& normalized, const Variable& weight,
                    const Variable& bias, double eps = 1e-5);
/// Likewise over the axes that the weight or the bias has, or without either over the last.
Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias,
                    double eps = 1e-5);

/// As `layer_norm` with a mean of 0 and no bias. By default, eps is the machine epsilon of f32, or
/// of f64 for that dtype.
Variable rms_norm(const Variable& x, const Shape& normalized, const Variable& weight,
                  std::optional<double> eps = {});
Variable rms_norm(const Variable& x, const Variable& weight, std::optional<double> eps = {});

/// Of x [N, C, ...], over each sample's groups of channels. The weight and the bias are [C].
Variable group_norm(const Variable& x, int64_t groups, const Variable& weight = {},
                    const Variable& bias = {}, double eps = 1e-5);

/// By default, `batch_norm` uses the running statistics and leaves them alone.
struct BatchNormOptions {
  /// Uses the batch's own mean and variance, and moves the running ones towards them in place.
  /// If those of any channel are NaN, or too large for the running ones' dtype, none moves.
  bool training = false;
  double momentum = 0.1;  ///< The batch's share in that.
  double eps = 1e-5;      ///< Added to the variance.
};

/// Of x [N, C, ...], over each channel. The other four are [C]. The running variance is unbiased,
/// and in training both running ones may be undefined.
Variable batch_norm(const Variable& x, const Variable& running_mean, const Variable& running_var,
                    const Variable& weight = {}, const Variable& bias = {},
                    const BatchNormOptions& options = {});

/// By default, `instance_norm` uses each sample's own statistics.
struct InstanceNormOptions {
  /// Any running statistics then move towards the batch's average of those, as in `batch_norm`.
  /// False uses the running ones instead.
  bool use_input_stats = true;
  double momentum = 0.1;  ///< The batch's share in that.
  double eps = 1e-5;      ///< Added to the variance.
};

/// Of x [N, C, ...], over each channel of each sample, which has more than one value. The other
/// four are [C].
Variable instance_norm(const Variable& x, const Variable& running_mean = {},
                       const Variable& running_var = {}, const Variable& weight = {},
                       const Variable& bias = {}, const InstanceNormOptions& options = {});

}  // namespace reel
