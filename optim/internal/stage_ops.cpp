#include <reel/optim/internal/stage_ops.h>

#include <reel/autograd/autocast.h>
#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/labels.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/trace.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/logic.h>
#include <reel/optim/internal/parameter_state.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

// Memory that can be written unnoticed.
Tensor own_values(const Variable& gradient, bool keeps_rows) {
  if (gradient.is_sparse() && !keeps_rows) return gradient.to_dense().to(widened(gradient.dtype()));
  const Tensor& values = gradient.is_dense() ? gradient.value() : gradient.selected_rows().values();
  const DType wide = widened(values.dtype());
  return values.dtype() == wide && is_reusable(gradient) ? values : copy_in_order(values, wide);
}

Variable call_users(const char* op, const char* what, const optim::GradientFunction& function,
                    const Variable& param, const Variable& p, Variable g) {
  const Shape shape = g.shape();
  g = function(p, g);
  if (!g.defined())
    fail("{}: the {} of {} returned an undefined Variable", op, what, describe(param));
  if (g.shape() != shape || g.dtype() != p.dtype()) {
    fail("{}: the {} of {} turned a gradient of {} {} into {} {}; they must be the same", op, what,
         describe(param), p.dtype(), shape, g.dtype(), g.shape());
  }
  return own_values(g, /*keeps_rows=*/false);
}

}  // namespace

Variable run_stages_as_ops(const char* op, Job& job, const Stages& stages, Variable p) {
  const Variable& param = *job.param;
  LabelScope labels;
  labels.add_parameter(Access::vertex(param));

  const bool keeps_rows = job.gradient.is_sparse() && job.state == nullptr &&
                          (job.is_lazy || (stages.keeps_zero() && !job.has_users_function()));
  Variable g = own_values(job.gradient, keeps_rows);
  if (!p.defined()) p = *job.part;
  if (stages.is_regularized() || job.has_users_function()) {
    if (keeps_rows) p = take_rows(p.value(), job.gradient.selected_rows().rows());
    if (is_half(p.dtype())) p = copy_in_order(p.value(), DType::f32);
  }
  {
    const TagScope tag("clip");
    for (const double scale : stages.scales) {
      if (scale != 1) g *= scale;
    }
    if (stages.clamps) in_place::clamp(g, stages.min, stages.max);
    if (const auto* clip = std::get_if<optim::CustomClip>(job.clip)) {
      g = call_users(op, "clip", clip->apply, param, p, std::move(g));
    }
  }
  const TagScope tag("regularization");
  if (stages.l1_decay != 0) g += stages.l1_decay * sign(p);
  if (stages.l2_decay != 0) g += stages.l2_decay * p;
  if (const auto* regularizer = std::get_if<optim::CustomRegularizer>(job.regularizer)) {
    g = call_users(op, "regularizer", regularizer->apply, param, p, std::move(g));
  }
  return keeps_rows ? job.gradient.selected_rows().with_values(g.value()) : g;
}

Variable run_rule_as_ops(const char* op, Job& job, const Update& update, Variable p) {
  LabelScope labels;
  labels.add_parameter(Access::vertex(*job.param));
  const TagScope tag("update");
  const Autocast off(DType::f32);
  const DeviceScope there(p.device());
  std::vector<Variable> slots = job.state->copies_of_slots();
  update.updater->apply(p, laid_out_like({}, std::move(job.gradient)), slots, update.step);
  const auto own = [&](Variable& result, const Shape& shape, const std::string& what) {
    if (!result.is_dense() || result.shape() != shape || result.dtype() != update.step.dtype ||
        result.device() != update.device) {
      fail("{}: {} left {} of {} {}; it must stay a dense {} {} on {}", op,
           update.updater->facts().name, what, describe(*job.param),
           result.defined()
               ? fmt::format("as {} {} on {}", result.dtype(), result.shape(), result.device())
               : "undefined",
           update.step.dtype, shape, update.device);
    }
    if (!result.is_exclusive()) result = result.value().clone();
  };
  own(p, job.param->shape(), "the values");
  for (size_t i = 0; i < slots.size(); ++i)
    own(slots[i], job.state->shape_of(i), fmt::format("slot {}", i));
  job.new_slots = std::move(slots);
  return p;
}

}  // namespace reel::detail
