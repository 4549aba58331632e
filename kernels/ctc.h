#pragma once

#include <reel/kernels/method.h>
#include <reel/tensor/tensor.h>

// Connectionist temporal classification. A target's *states* are its labels with a blank before,
// between and after them. From one frame to the next a path stays, moves on by one state, or skips
// the blank between two different labels. Paths are summed as logs in f64, whatever the dtype: in
// f32 the rounding of a long input's large logs would leave few digits of its gradient.
namespace reel::detail {

/// They are on the CPU, whatever the device.
struct CtcTargets {
  struct Sample {
    int64_t frames;
    int64_t first, states;  ///< Its part of the labels.
  };

  ScratchVector<Sample> samples;
  ScratchVector<int64_t> labels;  ///< Of each state.
};

/// Whether a path may reach this one of a sample's states from two before it.
constexpr bool may_skip_to(const int64_t* labels, int64_t state) {
  return state >= 2 && labels[state] != labels[state - 2];
}

/// The log-probabilities are f32 or f64 [frames, samples, classes], with any strides and a sample.
struct CtcProblem {
  const CtcTargets& targets;
  Tensor log_probs;
};

struct CtcMethod {
  const char* name;
  bool (*takes)(const CtcProblem& problem);
  /// Fills f64 [samples].
  void (*losses)(const CtcProblem& problem, const Tensor& losses);
  /// The slopes are zeros to begin with, and may have any strides.
  void (*slopes)(const CtcProblem& problem, const Tensor& slopes);
};
template <>
Methods<CtcMethod> methods_on(Device device);

/// Minus the log of each target's probability, which is infinite where no path gives it.
Tensor ctc_losses(const CtcTargets& targets, const Tensor& log_probs);
/// Of each sample's loss by its log-probabilities: minus the share of the paths that use each.
/// Where the loss is infinite, those of its labels are NaN.
Tensor ctc_slopes(const CtcTargets& targets, const Tensor& log_probs);

}  // namespace reel::detail
