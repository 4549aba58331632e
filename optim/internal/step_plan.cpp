#include <reel/optim/internal/step_plan.h>

#include <cmath>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/autograd/trace.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/norm.h>

namespace reel::detail {

using optim::CustomRegularizer;
using optim::OnNonFinite;
using optim::SparseUpdate;

StepPlan::StepPlan(const Updater& updater, const optim::Options& options, Memory& memory)
    : updater_(updater),
      options_(options),
      updates_(memory.updates),
      operands_(memory.operands),
      driver_(memory.driver) {
  set_clip(usual_.stages, options.clip);
  set_decay(usual_.stages, options.regularizer);
}

StepPlan::~StepPlan() {
  updates_.clear();
  operands_.clear();
}

void StepPlan::add(const Variable& param, const Annex& annex, Variable gradient,
                   const std::array<void*, kMaxSlots>& slots, const optim::Step& step) {
  const optim::Regularizer* own = annex.properties.was_used() ? own_regularizer(param) : nullptr;
  Update& update = updates_.emplace_back(usual_);
  update.size = param.value().numel();
  update.parameter = const_cast<void*>(param.value().raw_data());
  update.slots = slots;
  update.step = step;
  if (!annex.need_clip) set_clip(update.stages, {});
  if (own != nullptr) set_decay(update.stages, *own);
  point_at(update, gradient);
  const bool is_custom =
      std::holds_alternative<CustomRegularizer>(own == nullptr ? options_.regularizer : *own);
  operands_.push_back({&param, std::move(gradient), annex.need_clip, is_custom});
}

void StepPlan::point_at(Update& update, const Variable& gradient) const {
  update.gradient = stored_values(gradient).raw_data();
  update.rows = Update::Rows::dense;
  if (gradient.is_dense()) return;
  const bool others_rest = options_.sparse == SparseUpdate::lazy ||
                           (updater_.rests_at_zero() && update.stages.keeps_zero());
  update.rows = others_rest ? Update::Rows::listed : Update::Rows::all;
  update.ids = ids_of(gradient.selected_rows().rows());
  update.width = row_width(gradient.shape());
}

bool StepPlan::run(std::optional<double>& grad_norm) {
  driver_.cut(updates_);
  const bool measures = needs_norms(options_.clip) || options_.on_non_finite == OnNonFinite::skip;
  if (measures && !measure_and_clip(grad_norm)) return false;
  bool has_new_gradients = false;
  for (size_t i = 0; i < updates_.size(); ++i) {
    if (!operands_[i].has_custom_regularizer) continue;
    run_custom_regularizer(updates_[i], operands_[i]);
    has_new_gradients = true;
  }
  if (tracer.watchers != nullptr) {
    run_watched_updates();
  } else {
    if (has_new_gradients) driver_.cut(updates_);
    driver_.update(updater_);
  }
  return true;
}

bool StepPlan::measure_and_clip(std::optional<double>& grad_norm) {
  std::span<long double> squares;
  const auto measure = [&] { squares = driver_.measure_gradients(); };
  if (tracer.watchers == nullptr) {
    measure();
  } else {
    Labels labels;
    if (needs_norms(options_.clip)) labels.tags.emplace_back("clip");
    for (const Operands& each : operands_) labels.add_parameter(Access::vertex(*each.param));
    const LabelScope scope(labels);
    watch_work("gradient_norm", measure);
  }
  for (size_t i = 0; i < squares.size(); ++i) {
    if (!std::isfinite(squares[i])) {
      grad_norm = static_cast<double>(squares[i]);
      if (options_.on_non_finite == OnNonFinite::skip) return false;
      fail(
          "Optimizer::step: the gradient of {} holds {}, so nothing was changed; to go on past "
          "such steps, use OnNonFinite::skip",
          describe(*operands_[i].param), std::isnan(squares[i]) ? "NaN" : "an infinity");
    }
    if (!operands_[i].needs_clip) squares[i] = 0;
  }
  const long double global_norm = std::sqrt(sum_in_any_order(squares));
  grad_norm = static_cast<double>(global_norm);
  clip_by_norm(squares, global_norm);
  return true;
}

void StepPlan::clip_by_norm(std::span<const long double> squares, long double global_norm) {
  if (const auto* clip = std::get_if<optim::ClipByNorm>(&options_.clip)) {
    for (size_t i = 0; i < squares.size(); ++i)
      updates_[i].stages.scales = scales_for(clip->max_norm, std::sqrt(squares[i]));
  }
  if (const auto* clip = std::get_if<optim::ClipByGlobalNorm>(&options_.clip)) {
    const std::array<double, 2> scales = scales_for(clip->max_norm, global_norm);
    for (Update& update : updates_) {
      if (update.stages.is_clipped) update.stages.scales = scales;
    }
  }
}

// The clip comes first, so here it cannot be left to the fused loop.
void StepPlan::run_custom_regularizer(Update& update, Operands& operands) const {
  const Variable& param = *operands.param;
  const optim::Regularizer* own = own_regularizer(param);
  // A copy, since it may replace itself.
  const optim::Regularizer regularizer = own == nullptr ? options_.regularizer : *own;
  const auto* custom = std::get_if<CustomRegularizer>(&regularizer);
  if (custom == nullptr) return;
  Labels labels;
  labels.add_parameter(Access::vertex(param));
  const LabelScope of_parameter(labels);

  const Variable stored = operands.gradient.detach();
  const bool is_lazy = stored.is_sparse() && options_.sparse == SparseUpdate::lazy;
  Variable gradient = is_lazy ? stored_values(stored) : stored.to_dense();
  {
    const TagScope tag("clip");
    gradient = clipped(gradient, update.stages);
  }
  const TagScope tag("regularization");
  const Variable result = custom->apply(
      is_lazy ? Variable(take_rows(param.value(), stored.selected_rows().rows())) : param,
      gradient);
  if (!result.defined())
    fail("Optimizer::step: the regularizer of {} returned an undefined Variable", describe(param));
  if (result.shape() != gradient.shape() || result.dtype() != gradient.dtype()) {
    fail(
        "Optimizer::step: the regularizer of {} turned a gradient of {} {} into {} {}; they must "
        "be the same",
        describe(param), gradient.dtype(), gradient.shape(), result.dtype(), result.shape());
  }
  Tensor values = result.is_exclusive() ? result.to_dense() : result.to_dense().clone();
  operands.gradient =
      is_lazy ? Variable(stored.selected_rows().with_values(std::move(values))) : std::move(values);
  update.stages = {};
  point_at(update, operands.gradient);
}

// One piece of work for each set of stages, so that its tags hold for each parameter that it names.
void StepPlan::run_watched_updates() {
  for (const bool is_clipped : {true, false}) {
    for (const bool is_regularized : {true, false}) {
      Labels labels;
      std::vector<Update> alike;
      for (size_t i = 0; i < updates_.size(); ++i) {
        const Stages& stages = updates_[i].stages;
        if (stages.is_clipped != is_clipped || stages.is_regularized() != is_regularized) continue;
        alike.push_back(updates_[i]);
        labels.add_parameter(Access::vertex(*operands_[i].param));
      }
      if (alike.empty()) continue;
      if (is_clipped) labels.tags.emplace_back("clip");
      if (is_regularized) labels.tags.emplace_back("regularization");
      labels.tags.emplace_back("update");
      const LabelScope scope(labels);
      driver_.cut(alike);
      watch_work(updater_.name(), [&] { driver_.update(updater_); });
    }
  }
}

}  // namespace reel::detail
