#pragma once

#include <memory>
#include <span>

#include <reel/backend/cuda/gpu.h>
#include <reel/backend/internal/squares.h>
#include <reel/kernels/schedule.h>
#include <reel/optim/adam_rules.h>
#include <reel/optim/internal/gpu_pass.h>
#include <reel/optim/internal/norm_clips.h>
#include <reel/optim/internal/verdict.h>
#include <reel/optim/updater.h>

// The GPU's side of a step.
namespace reel::detail::gpu {

/// Of one of the library's rules.
template <class Rule>
struct RuleKernels {
  static void launch(const GpuPass& pass, const Rule& rule);
};

/// Of the rules in row_rules.h.
void run_rowwise_adagrad(const GpuPass& pass, double epsilon);
void run_coded_adam(const GpuPass& pass, const optim::AdamW& rule);

/// A user's rule reads and writes the parameter, the gradient and the slots, in that order.
inline constexpr size_t kRuleNumbers = 2 + kMaxSlots;
void run_rule(const GpuPass& pass, const Schedule& schedule);

// As `SpanDriver`'s, for those of the updates that are on GPUs. The first two write each one's
// sums of squares at its own place. All but the last wait.
void measure_gradients(std::span<const Update> updates, std::span<Squares> squares);
void measure_norm_terms(std::span<const Update> updates, std::span<Squares> squares);
Findings try_out(std::span<const Update> updates);
void update(std::span<const Update> updates);

/// A whole step on one GPU, which checks, clips and updates by itself. `clips` is null if no joint
/// norm is needed. What is not finite becomes the device's `IndexFault`, with one of that update's
/// complaints, and no step runs while there is one. `is_wary` is an i32 there, which it sets for
/// good when it finds large values.
std::shared_ptr<const Verdict> step_unattended(const char* op, std::span<const Update> updates,
                                               std::span<const Complaints* const> complaints,
                                               const NormClips* clips, const Tensor& is_wary);

}  // namespace reel::detail::gpu
