#include <reel/optim/internal/step_plan.h>

#include <algorithm>
#include <map>
#include <mutex>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/internal/norm_clips.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/optim/internal/parameter_state.h>
#include <reel/optim/internal/stage_ops.h>
#include <reel/optim/internal/stages.h>
#include <reel/optim/internal/trial.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/merge.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

constexpr Update kBlank;  // Copying it is quicker than the string instruction that would zero one.

const optim::Clip& no_clip() {
  static const optim::Clip none;
  return none;
}

// An update runs along memory, so each element of the gradient must lie where the parameter's does.
[[gnu::noinline]] void lay_out_gradient(Job& job, const Tensor& param) {
  if (job.gradient.is_dense()) {
    job.gradient = laid_out_like(param, std::move(job.gradient));
    return;
  }
  if (!has_whole_rows(param)) {
    fail(
        "Optimizer: {} has a sparse gradient, but it is transposed, so its rows are scattered in "
        "memory; make it by parameter(), which copies it",
        describe(*job.param));
  }
  const Tensor values = laid_out_in(AxisOrder::of(param), stored_values(job.gradient));
  job.gradient = StoredRows::with_values(job.gradient.selected_rows(), values);
}

void point_at_gradient(Update& update, Job& job, const Tensor& param) {
  const Merge* merge = job.gradient.is_sparse() && param.is_contiguous()
                           ? as_waiting_merge(job.gradient.selected_rows())
                           : nullptr;
  update.terms = merge != nullptr ? &merge->groups() : nullptr;
  if (update.terms == nullptr) {
    if (!param.is_contiguous() || !stored_values(job.gradient).is_contiguous())
      lay_out_gradient(job, param);
    update.gradient = stored_values(job.gradient).raw_data();
  }
  update.gradient_dtype = job.gradient.dtype();
  update.rows = Update::Rows::dense;
  if (job.gradient.is_dense()) return;
  const auto rule_rests = [](const Updater* updater) {
    return updater == nullptr || (updater->facts().rests_at_zero && !updater->facts().needs_norms);
  };
  const bool others_rest =
      job.is_lazy || (rule_rests(update.updater) && update.stages.keeps_zero());
  update.rows = others_rest ? Update::Rows::listed : Update::Rows::all;
  const Tensor& ids = StoredRows::ids(job.gradient.selected_rows());
  update.ids = {static_cast<const int64_t*>(ids.raw_data()), static_cast<size_t>(ids.numel())};
  update.width = row_width(job.gradient.shape());
  update.is_checked = update.terms != nullptr
                          ? merge->is_modest()
                          : StoredRows::is_known_as_modest(job.gradient.selected_rows());
}

Complaints complaints_about(const Updater& updater, const Variable& param) {
  const std::string by_rule = fmt::format(", which {} cannot apply", updater.facts().name);
  return {gradient_is_not_finite(param, /*is_nan=*/false) + by_rule,
          gradient_is_not_finite(param, /*is_nan=*/true) + by_rule,
          fmt::format("{} takes norms of {}, whose gradient or value holds NaN or an infinity",
                      updater.facts().name, describe(param)),
          fmt::format("{} would leave NaN or an infinity in {} or its slots, though its gradient "
                      "is finite",
                      updater.facts().name, describe(param))};
}

}  // namespace

std::string gradient_is_not_finite(const Variable& param, bool is_nan) {
  return fmt::format("the gradient of {} holds {}", describe(param),
                     is_nan ? "NaN" : "an infinity");
}

const Complaints& lasting_complaints(const Updater& updater, const Variable& param) {
  static Mutex mutex;
  static auto& known = *new std::map<std::string, Complaints>();
  const Complaints complaints = complaints_about(updater, param);
  const std::scoped_lock lock(mutex);
  return known.emplace(complaints.bad_update, complaints).first->second;
}

void fail_non_finite_step(const char* op, const std::string& finding) {
  fail("{}: {}, so nothing was changed; to go on past such steps, use OnNonFinite::skip", op,
       finding);
}

void require_no_global_norm(const optim::Clip& clip, const Variable& param) {
  if (!std::holds_alternative<optim::ClipByGlobalNorm>(clip)) return;
  fail(
      "StepInBackward: {} is clipped by a global norm, which needs every gradient before the first "
      "update, while this frees each one at once; use ClipByNorm or ClipByValue",
      describe(param));
}

StepPlan::StepPlan(const StepSettings& settings, Memory& memory)
    : settings_(settings),
      updates_(memory.updates),
      jobs_(memory.jobs),
      own_settings_(memory.own_settings),
      driver_(memory.driver) {}

StepPlan::~StepPlan() {
  updates_.clear();
  jobs_.clear();
  own_settings_.clear();
}

void StepPlan::use_own_clip(Job& job) {
  if (auto own = own_clip(*job.param)) {
    job.clip = own.get();
    own_settings_.push_back(std::move(own));
  }
}

void StepPlan::use_own_regularizer(Job& job) {
  if (auto own = own_regularizer(*job.param)) {
    job.regularizer = own.get();
    own_settings_.push_back(std::move(own));
  }
}

Update& StepPlan::add(Job&& job, const Updater* updater) {
  if (!job.needs_clip) job.clip = &no_clip();
  if (settings_.is_inside_backward) require_no_global_norm(*job.clip, *job.param);
  clips_by_norm_ |= needs_norms(*job.clip);
  runs_ops_ |= job.has_users_function() || job.state != nullptr;
  rules_need_norms_ |= updater != nullptr && updater->facts().needs_norms;
  takes_norms_ |= clips_by_norm_;

  Update& update = updates_.emplace_back(kBlank);
  update.updater = updater;
  const Tensor& memory = held_memory(*job.part);
  update.device = memory.device();
  update.size = memory.numel();
  fill_in(update.stages, *job.clip, *job.regularizer);
  point_at_gradient(update, job, memory);
  jobs_.push_back(std::move(job));
  return update;
}

void StepPlan::watch(const char* name, const char* tag, FunctionRef<void()> work) const {
  if (tracer.watchers == nullptr) return work();
  LabelScope labels;
  if (tag != nullptr) labels.add_tag(tag);
  for (const Job& job : jobs_) labels.add_parameter(Access::vertex(*job.param));
  watch_work(name, work);
}

bool StepPlan::refuse_non_finite(const std::string& finding) const {
  if (settings_.skips_non_finite) return false;
  if (settings_.is_inside_backward) {
    fail(
        "{}: {}, so the rest of this step is dropped; parameters that were complete before it stay "
        "updated",
        settings_.op, finding);
  }
  const auto is_scaled = [](const Job& job) {
    return annex_of(Access::vertex(*job.param)).gradient.is_from_scaled_pass();
  };
  if (std::ranges::any_of(jobs_, is_scaled)) {
    fail("{}: {}, so nothing was changed; its loss was scaled, so call that LossScaler's step",
         settings_.op, finding);
  }
  if (is_step()) fail_non_finite_step(settings_.op, finding);
  fail("{}: {}, so nothing was changed", settings_.op, finding);
}

bool StepPlan::can_run_unattended() const {
  if (updates_.empty() || updates_.front().device.is_cpu() || settings_.peers != nullptr)
    return false;
  if (settings_.skips_non_finite || runs_ops_) return false;
  return std::ranges::all_of(updates_, [&](const Update& update) {
    const Updater::Facts& facts = update.updater->facts();
    return update.device == updates_.front().device && (facts.has_kernel || !facts.needs_norms);
  });
}

std::shared_ptr<const Verdict> StepPlan::run_unattended(
    [[maybe_unused]] std::span<const Complaints* const> complaints,
    [[maybe_unused]] const Tensor& is_wary) {
  std::optional<NormClips> clips;
  if (takes_norms_) clips.emplace(settings_.op, jobs_);
  // The GPU runs the stages without the host, whose time all counts for the updates.
  if (takes_norms_) watch("gradient_norm", clips_by_norm_ ? "clip" : nullptr, [] {});
  if (rules_need_norms_) watch("update_norms", "update", [] {});
  std::shared_ptr<const Verdict> verdict;
  watch_updates([&] {
    if constexpr (kHasCuda) {
      verdict = gpu::step_unattended(settings_.op, updates_, complaints, clips ? &*clips : nullptr,
                                     is_wary);
    }
  });
  return verdict;
}

// A mere check needs no word with peers: an error here fails their next call.
bool StepPlan::measure() {
  driver_.cut(updates_);
  std::span<Squares> squares;
  if (takes_norms_) {
    watch("gradient_norm", clips_by_norm_ ? "clip" : nullptr,
          [&] { squares = driver_.measure_gradients(/*is_rough=*/false); });
    if (settings_.peers != nullptr) settings_.peers->add_up(squares);
  } else if (is_step() && !std::ranges::all_of(updates_, &Update::is_checked)) {
    squares = driver_.measure_gradients(/*is_rough=*/true);
  }
  for (size_t i = 0; i < squares.size(); ++i) {
    if (squares[i].total() < kUnusualSquares) continue;
    updates_[i].gradient_squares = squares[i].total();
    if (squares[i].is_finite()) continue;
    grad_norm_ = squares[i].total();
    const bool is_nan = squares[i].is_nan();
    if (!is_step()) return refuse_non_finite(gradient_is_not_finite(*jobs_[i].param, is_nan));
    const Complaints complaints = complaints_about(*updates_[i].updater, *jobs_[i].param);
    return refuse_non_finite(is_nan ? complaints.nan_gradient : complaints.infinite_gradient);
  }
  if (takes_norms_) grad_norm_ = clip_by_norms(settings_.op, jobs_, squares, updates_);
  return true;
}

bool StepPlan::try_out() {
  const Findings findings = driver_.try_out();
  has_large_values_ = findings.has_large_values != 0;
  const int bad = findings.bad_update;
  return bad == Findings::kNone ||
         refuse_non_finite(complaints_about(*updates_[bad].updater, *jobs_[bad].param).bad_update);
}

bool StepPlan::measure_for_rules() {
  std::span<Squares> squares;
  watch("update_norms", "update", [&] { squares = driver_.measure_norm_terms(); });
  if (settings_.peers != nullptr) settings_.peers->add_up(squares);
  for (size_t i = 0; i < squares.size(); ++i) {
    Update& update = updates_[i / 2];
    update.step.norms[i % 2] = squares[i].norm();
    if (squares[i].is_finite()) continue;
    return refuse_non_finite(complaints_about(*update.updater, *jobs_[i / 2].param).bad_norms);
  }
  return true;
}

// Results are checked once all have been asked for, since a check waits for a GPU.
bool StepPlan::run_ops() {
  const auto runs_here = [](const Job& job) {
    const bool is_elsewhere =
        job.part->shape() != job.param->shape() && job.part->shape().numel() == 0;
    return (job.has_users_function() || job.state != nullptr) && !is_elsewhere;
  };
  const bool checks = is_step() || clips_by_norm_;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    Job& job = jobs_[i];
    updates_[i].is_master_current = false;  // A function may write to any parameter.
    if (!runs_here(job)) continue;
    Variable p = job.state != nullptr ? job.state->copy_of_part() : Variable();
    job.gradient = run_stages_as_ops(settings_.op, job, updates_[i].stages, p);
    if (job.has_users_function() && checks) {
      const Squares squares = squares_of(job.gradient);
      if (!squares.is_finite()) {
        return refuse_non_finite(fmt::format(
            "the clip or regularizer of {} made NaN or an infinity", describe(*job.param)));
      }
      updates_[i].gradient_squares = squares.total();
    }
    if (job.state != nullptr)
      job.gradient = run_rule_as_ops(settings_.op, job, updates_[i], std::move(p));
    updates_[i].stages = {};
    point_at_gradient(updates_[i], job, held_memory(*job.part));
  }
  for (size_t i = 0; i < jobs_.size(); ++i) {
    if (jobs_[i].state == nullptr || !runs_here(jobs_[i])) continue;
    Squares squares = squares_of(jobs_[i].gradient);
    updates_[i].gradient_squares = squares.total();
    for (const Variable& slot : jobs_[i].new_slots) squares += squares_of(slot);
    if (!squares.is_finite())
      return refuse_non_finite(complaints_about(*updates_[i].updater, *jobs_[i].param).bad_update);
  }
  driver_.cut(updates_);
  return true;
}

bool StepPlan::update() {
  Peers* const peers = settings_.peers;
  const bool is_finite = !runs_ops_ || run_ops();
  const auto agree = [&](bool can_go_on) {
    return peers == nullptr ? can_go_on : peers->agree(can_go_on);
  };
  if (rules_need_norms_ && runs_ops_ && !agree(is_finite)) return false;
  if (rules_need_norms_ && !measure_for_rules()) return false;
  if (!agree(is_finite && try_out())) return false;
  watch_updates([&] { driver_.update(); });
  for (size_t i = 0; runs_ops_ && i < jobs_.size(); ++i) {
    if (jobs_[i].state != nullptr) jobs_[i].state->adopt_slots(jobs_[i].new_slots);
  }
  if (peers != nullptr) peers->on_updated(updates_);
  return true;
}

// Users' functions go first and work on copies, since they may throw.
void StepPlan::store_gradients() {
  settings_.skips_non_finite = false;
  if (runs_ops_) run_ops();
  for (size_t i = 0; i < jobs_.size(); ++i) {
    Job& job = jobs_[i];
    const Stages& stages = updates_[i].stages;
    StoredGradient& stored = annex_of(Access::vertex(*job.param)).gradient;
    const DType dtype = job.param->dtype();
    if (!job.has_users_function()) {
      if (stages.does_nothing()) continue;
      stored.rewrite({}, dtype);  // So that the job may be the only owner.
      job.gradient = run_stages_as_ops(settings_.op, job, stages);
    }
    stored.rewrite(laid_out_like(held_memory(*job.param), std::exchange(job.gradient, {})), dtype);
  }
}

// The one pass is reported as a piece of work for each rule and set of stages, so that its tags
// hold for each parameter that it names. They share its time by their elements.
void StepPlan::watch_updates(FunctionRef<void()> run) const {
  if (tracer.watchers == nullptr) return run();
  Timing timing = Timing::of(run);
  const auto kind = [](const Update& update) {
    return std::tuple(update.updater, update.stages.is_clipped, update.stages.is_regularized());
  };
  const auto size = [](const Update& update) {
    const bool is_listed = update.rows == Update::Rows::listed;
    return static_cast<double>(1 +
                               (is_listed ? std::ssize(update.ids) * update.width : update.size));
  };
  double total = 0;
  for (const Update& update : updates_) total += size(update);
  std::vector<bool> is_reported(updates_.size());
  for (size_t first = 0; first < updates_.size(); ++first) {
    if (is_reported[first]) continue;
    const Update& model = updates_[first];
    LabelScope labels;
    if (model.stages.is_clipped) labels.add_tag("clip");
    if (model.stages.is_regularized()) labels.add_tag("regularization");
    labels.add_tag("update");
    timing.share = 0;
    for (size_t i = first; i < updates_.size(); ++i) {
      if (kind(updates_[i]) != kind(model)) continue;
      is_reported[i] = true;
      labels.add_parameter(Access::vertex(*jobs_[i].param));
      timing.share += size(updates_[i]) / total;
    }
    report_work({.name = model.updater->facts().name, .timing = timing});
    timing.share_before += timing.share;
  }
}

}  // namespace reel::detail
