#pragma once

#include <memory>
#include <span>

#include <reel/backend/cuda/gpu.h>
#include <reel/optim/internal/norm_clips.h>
#include <reel/optim/internal/program.h>
#include <reel/optim/internal/verdict.h>
#include <reel/optim/updater.h>

// The GPU's side of a step.
namespace reel::detail::gpu {

/// Of one of the library's rules.
template <class Rule>
struct RuleKernels {
  static void launch(const GpuPass& pass, const Rule& rule);
};

void run_program(const GpuPass& pass, const Program& program);

// As `SpanDriver`'s, for those of the updates that are on GPUs. The first two wait, and write each
// one's sums of squares at its own place.
void measure_gradients(std::span<const Update> updates, std::span<long double> squares);
void measure_norm_terms(std::span<const Update> updates, std::span<long double> squares);
void update(std::span<const Update> updates);

/// A whole step on one GPU, which measures, clips and updates by itself. `clips` is null if the
/// gradients need not be measured. What is not finite sets `halt`, an i32 there, and no update runs
/// while that is set. Returns null if it measures nothing.
std::shared_ptr<const Verdict> step_unattended(std::span<const Update> updates,
                                               const NormClips* clips, const Tensor& halt);

}  // namespace reel::detail::gpu
