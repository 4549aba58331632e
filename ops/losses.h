#pragma once

#include <reel/autograd/variable.h>

// Losses of floats. A prediction and its target have equal shapes: [N, 1] against [N] would
// broadcast to [N, N], which is never what was meant.
//
// What has a weight or a probability of 0, or an ignored label, adds 0 to a loss and to its
// gradients, even if it is infinite or NaN. So does a loss that the caller masks afterwards.
namespace reel {

/// What becomes of the losses of the samples or elements. All but `none` give the shape [].
enum class Reduction {
  mean,  ///< NaN where there are no samples.
  sum,
  none,       ///< They are returned as they are.
  batchmean,  ///< The sum over the size of the first axis.
};

/// For `nll_loss`.
struct ClassLossOptions {
  /// [C]: a factor for each class, which gets no gradient. A mean over labels divides by the sum of
  /// their factors.
  Variable weight = {};
  /// Samples with this label count for nothing, in a mean's divisor too.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;  ///< With `none`, the result has the labels' shape.
};

/// `weight`, `ignore_index` and `reduction` are as in ClassLossOptions.
struct CrossEntropyOptions {
  Variable weight = {};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// This share of each target is spread evenly over the classes.
  double label_smoothing = 0;
};

/// Of logits [N, C] and integer labels [N] in [0, C). Also of [C] and [], and of [N, C, ...] and
/// [N, ...]. Floats in the logits' shape are each class's probability.
Variable cross_entropy(const Variable& logits, const Tensor& labels,
                       const CrossEntropyOptions& options = {});
Variable cross_entropy(const Variable& logits, const Variable& target,
                       const CrossEntropyOptions& options = {});

/// Likewise of integer labels and what `log_softmax` gave.
Variable nll_loss(const Variable& log_probabilities, const Tensor& labels,
                  const ClassLossOptions& options = {});
Variable nll_loss(const Variable& log_probabilities, const std::same_as<Variable> auto& labels,
                  const ClassLossOptions& options = {}) {
  return nll_loss(log_probabilities, labels.value(), options);
}

/// For `binary_cross_entropy_with_logits`.
struct BinaryLossOptions {
  Variable weight = {};                   ///< Of each element. It broadcasts to the logits' shape.
  Reduction reduction = Reduction::mean;  ///< A mean is over all elements.
  Variable pos_weight = {};               ///< Of the positive targets' share, likewise.
};

/// Of targets in [0, 1]. It does not overflow, however large the logits.
Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& target,
                                          const BinaryLossOptions& options = {});

/// For `binary_cross_entropy`. `weight` and `reduction` are as in BinaryLossOptions.
struct BinaryCrossEntropyOptions {
  Variable weight = {};
  Reduction reduction = Reduction::mean;
};

/// Likewise of probabilities, where no log counts as less than -100. A finite probability or target
/// outside [0, 1] is an Error, and looking for one waits for a GPU. After a sigmoid, the loss on
/// logits is quicker and more accurate.
Variable binary_cross_entropy(const Variable& probabilities, const Variable& target,
                              const BinaryCrossEntropyOptions& options = {});

/// The squared difference of each element.
Variable mse_loss(const Variable& prediction, const Variable& target,
                  Reduction reduction = Reduction::mean);
/// The absolute difference of each element.
Variable l1_loss(const Variable& prediction, const Variable& target,
                 Reduction reduction = Reduction::mean);
/// Half the squared difference up to `delta`, which is positive, and a straight line from there on.
Variable huber_loss(const Variable& prediction, const Variable& target,
                    Reduction reduction = Reduction::mean, double delta = 1);

/// target (log(target) - log_probabilities), where a target of 0 gives 0. The divergence of a batch
/// is its `batchmean`. With `log_target`, the target is given as its log.
Variable kl_div(const Variable& log_probabilities, const Variable& target,
                Reduction reduction = Reduction::mean, bool log_target = false);

}  // namespace reel
