#pragma once

#include <optional>

#include <reel/nn/weighted_layer.h>

// The normalizations of ops/normalize.h. A weight starts as ones, and a bias as zeros.
namespace reel::nn {

/// For LayerNorm and GroupNorm.
struct NormOptions {
  double eps = 1e-5;         ///< Added to the variance.
  bool affine = true;        ///< False leaves out the weight and the bias.
  bool bias = true;          ///< False leaves out the bias alone.
  DType dtype = DType::f32;  ///< Of the parameters.
};

/// The base of the layers below. It is not for deriving others.
class Normalization : public WeightedLayer {
 protected:  // Internal.
  Normalization(const char* layer, const Shape& of_parameters, const NormOptions& options);
};

/// `layer_norm` over the last axes, whose sizes are `normalized`, as are the weight's and the
/// bias's.
class LayerNorm : public Normalization {
 public:
  explicit LayerNorm(const Shape& normalized, const NormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> normalized, const NormOptions& options = {})
      : LayerNorm(Shape(normalized), options) {}
  explicit LayerNorm(int64_t width, const NormOptions& options = {})
      : LayerNorm(Shape{width}, options) {}

  Variable forward(const Variable& x) override;

 private:
  Shape normalized_;
  double eps_;
};

/// `eps` is as for `rms_norm`.
struct RMSNormOptions {
  std::optional<double> eps = {};
  bool affine = true;        ///< False leaves out the weight.
  DType dtype = DType::f32;  ///< Of the weight.
};

/// `rms_norm` over the last axes, whose sizes are `normalized`, as are the weight's. It has no
/// bias.
class RMSNorm : public Normalization {
 public:
  explicit RMSNorm(const Shape& normalized, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized, const RMSNormOptions& options = {})
      : RMSNorm(Shape(normalized), options) {}
  explicit RMSNorm(int64_t width, const RMSNormOptions& options = {})
      : RMSNorm(Shape{width}, options) {}

  Variable forward(const Variable& x) override;

 private:
  Shape normalized_;
  std::optional<double> eps_;
};

/// `group_norm` of [N, channels, ...]. Throws unless the groups divide the channels.
class GroupNorm : public Normalization {
 public:
  GroupNorm(int64_t groups, int64_t channels, const NormOptions& options = {});

  Variable forward(const Variable& x) override;

 private:
  int64_t groups_;
  double eps_;
};

/// `eps` and `affine` are as in NormOptions.
struct BatchNormLayerOptions {
  double eps = 1e-5;
  /// A batch's share in the running statistics. Without one, all batches count equally.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;  ///< False uses the batch's own in eval mode too.
  DType dtype = DType::f32;         ///< Of the parameters and the running statistics.
};

/// For [N, C, ...], with PyTorch's buffers: running_mean, running_var and num_batches_tracked. In
/// training mode it uses the batch's statistics and updates the buffers. A batch whose
/// statistics are NaN, or too large for their dtype, changes none of the three.
class BatchNorm : public Normalization {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormLayerOptions& options = {});

  Variable forward(const Variable& x) override;

  /// The buffers themselves, [C]. They are undefined without `track_running_stats`.
  Variable running_mean() const { return mean_; }
  Variable running_var() const { return variance_; }

 private:
  BatchNormLayerOptions options_;
  Variable mean_, variance_, batches_;
};

/// PyTorch's names. None restricts the input's number of axes.
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;
using BatchNorm3d = BatchNorm;

/// `eps` and `bias` are as in NormOptions.
struct InstanceNormLayerOptions {
  double eps = 1e-5;
  double momentum = 0.1;             ///< A batch's share in the running statistics.
  bool affine = false;               ///< True adds a weight and a bias.
  bool track_running_stats = false;  ///< True keeps running statistics, and uses them in eval mode.
  bool bias = true;
  DType dtype = DType::f32;  ///< Of the parameters and the running statistics.
};

/// The base of the three layers below. With `track_running_stats` they have BatchNorm's buffers, of
/// which num_batches_tracked stays 0, as in PyTorch.
class InstanceNorm : public Normalization {
 public:
  Variable forward(const Variable& x) override;

  /// The buffers themselves, [C]. They are undefined without `track_running_stats`.
  Variable running_mean() const { return mean_; }
  Variable running_var() const { return variance_; }

 protected:  // Internal.
  InstanceNorm(const char* layer, int rank, int64_t channels,
               const InstanceNormLayerOptions& options);

 private:
  const char* layer_;
  int rank_;
  int64_t channels_;
  InstanceNormLayerOptions options_;
  Variable mean_, variance_;
};

/// `instance_norm` of [N, channels, L] or [channels, L].
class InstanceNorm1d : public InstanceNorm {
 public:
  explicit InstanceNorm1d(int64_t channels, const InstanceNormLayerOptions& options = {})
      : InstanceNorm("InstanceNorm1d", 1, channels, options) {}
};

/// `instance_norm` of [N, channels, H, W] or [channels, H, W].
class InstanceNorm2d : public InstanceNorm {
 public:
  explicit InstanceNorm2d(int64_t channels, const InstanceNormLayerOptions& options = {})
      : InstanceNorm("InstanceNorm2d", 2, channels, options) {}
};

/// `instance_norm` of [N, channels, D, H, W] or [channels, D, H, W].
class InstanceNorm3d : public InstanceNorm {
 public:
  explicit InstanceNorm3d(int64_t channels, const InstanceNormLayerOptions& options = {})
      : InstanceNorm("InstanceNorm3d", 3, channels, options) {}
};

}  // namespace reel::nn
