#include <reel/optim/gradients.h>

#include <algorithm>

#include <reel/autograd/tracer.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/optim/internal/stages.h>
#include <reel/optim/internal/step_plan.h>

namespace reel::optim {
namespace {

using detail::Job;
using detail::StepPlan;

detail::StoredGradient& stored_in(const Variable& param) {
  return detail::annex_of(detail::Access::vertex(param)).gradient;
}

void require_whole_gradient(const char* op, const Variable& param) {
  if (detail::annex_of(detail::Access::vertex(param)).team.expired()) return;
  detail::fail(
      "{}: {} belongs to a ShardedOptimizer or DGCMomentum, so its stored gradient is this rank's "
      "alone; give the optimizer the clip or regularizer as an option",
      op, detail::describe(param));
}

std::optional<double> rewrite(const char* op, const std::vector<Variable>& listed, const Clip& clip,
                              const Regularizer& regularizer, SparseUpdate sparse,
                              void (StepPlan::*use_own)(Job&)) {
  detail::check(clip);
  detail::check(regularizer);
  const std::vector<Variable> params = detail::distinct_parameters(op, listed);
  const NoGrad no_grad;
  const RoleScope role(OpRole::optimize);
  StepPlan::Memory memory;
  // An overflow under a loss scale is left as it is, for the scaler to find.
  const bool is_scaled = std::ranges::any_of(
      params, [](const Variable& param) { return stored_in(param).is_from_scaled_pass(); });
  StepPlan plan({.op = op, .skips_non_finite = is_scaled}, memory);
  for (const Variable& param : params) {
    Job job{.param = &param,
            .gradient = stored_in(param).exact(),
            .clip = &clip,
            .regularizer = &regularizer,
            .needs_clip = param.attributes().need_clip,
            .is_lazy = sparse == SparseUpdate::lazy};
    if (!job.gradient.defined() || !param.attributes().trainable) continue;
    require_whole_gradient(op, param);
    (plan.*use_own)(job);
    plan.add(std::move(job), nullptr);
  }
  if (plan.measure()) plan.store_gradients();
  return plan.grad_norm();
}

}  // namespace

std::optional<double> clip_gradients(const std::vector<Variable>& params, const Clip& clip,
                                     SparseUpdate sparse) {
  return rewrite("clip_gradients", params, clip, {}, sparse, &StepPlan::use_own_clip);
}

void regularize_gradients(const std::vector<Variable>& params, const Regularizer& regularizer,
                          SparseUpdate sparse) {
  rewrite("regularize_gradients", params, {}, regularizer, sparse, &StepPlan::use_own_regularizer);
}

}  // namespace reel::optim
