#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <reel/nn/module.h>
#include <reel/tensor/random.h>

namespace reel::nn {

/// For `PerSampleGradients::backward_clipped`.
struct SampleClipOptions {
  double max_norm = 1;  ///< A sample's gradient is scaled down to this norm, if it is above it.
  /// Each element of the sum gets normal noise, whose deviation is this times `max_norm`.
  double noise_multiplier = 0;
  /// What the sum is then divided by. By default it is the number of samples; where that varies by
  /// chance, give its mean.
  std::optional<double> batch_size = {};
  /// Of the noise, or else the stream that `seed` restarts. Neither is cryptographic.
  Generator* generator = nullptr;
};

/// For `PerSampleGradients`.
struct PerSampleOptions {
  /// A second pass refuses a batch in which one sample's loss depends on another's row, as under
  /// batch normalization. Turn it off only for a model that you know to keep its samples apart.
  bool checks_samples_apart = true;
};

/// The gradient of each sample's own loss, from one backward pass over a batch.
///
/// Each trainable parameter of the model is to be used by calls of linear, convolution, embedding
/// and normalization layers alone, with the samples along the first axis of their inputs. Anything
/// else is an Error.
class PerSampleGradients {
 public:
  /// The model must outlive it.
  explicit PerSampleGradients(const Module& model, const PerSampleOptions& options = {});
  PerSampleGradients(PerSampleGradients&& other) noexcept;
  ~PerSampleGradients();

  /// Calls `losses`, which runs the model and returns a loss for each sample, as [N]. It returns
  /// those, and stores no gradient. In f16, return the losses through `LossScaler::scale`.
  Variable compute(const std::function<Variable()>& losses);

  /// [N, ...]: each sample's gradient of one of the model's trainable parameters. This and `norms`
  /// are in f32 for halves, and throw once the model has been changed.
  Tensor of(const Variable& parameter) const;
  /// [N]: the L2 norm of each sample's gradient over all parameters. It never holds all of those.
  Tensor norms() const;

  /// Adds the mean of the clipped gradients to the stored ones, as DP-SGD does, and forgets the
  /// batch. It is one more backward pass, which runs the hooks as usual. A norm that is not finite
  /// makes the gradients NaN, so that the step is refused, or skipped by a LossScaler. Reel keeps
  /// no account of the privacy that is spent.
  void backward_clipped(const SampleClipOptions& options = {});

 private:
  struct Batch;
  const Batch& batch(const char* call) const;

  const Module* model_;
  PerSampleOptions options_;
  std::unique_ptr<Batch> batch_;
};

}  // namespace reel::nn
