#include <reel/optim/internal/optimizer_core.h>

#include <algorithm>
#include <unordered_set>

#include <reel/autograd/internal/passes.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/backend/cuda/index_fault.h>
#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/pending_gradient.h>
#include <reel/optim/internal/stages.h>
#include <reel/optim/internal/team.h>
#include <reel/tensor/internal/merge.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

void list_count_unless_zero(State& state, const char* name, int64_t& count) {
  if (state.holds(name, count > 0)) {
    state.add_count(name, count);
  } else {
    state.on_load([&count] { count = 0; });
  }
}

// Each would shift the weights by its own lead, from where the other has put them.
void require_no_other_scope(const char* op, const OptimizerCore::Entry& entry) {
  if (entry.state.is_training() || !entry.annex->training_weights.is_set()) return;
  fail("{}: {} holds the training weights of another optimizer; let that one's scope end first", op,
       describe(entry.state.param()));
}

bool has_waiting_gradient(const OptimizerCore::Entry& entry) {
  StoredGradient& gradient = entry.annex->gradient;
  return gradient.arrivals() != entry.arrivals_used && gradient.without_left_overs().defined();
}

// Until the first update, the two kinds of weights are the same.
void require_no_evaluation_gradient(const char* op, const OptimizerCore::Entry& entry) {
  const ParameterState& state = entry.state;
  if (state.progress().updates == 0 || state.expects_gradient() || !has_waiting_gradient(entry))
    return;
  fail(
      "{}: {} got a gradient outside this scope, at its weights for evaluation; compute the loss "
      "inside it too, or call clear_grad() first",
      op, describe(state.param()));
}

// One that is frozen and has never moved has the same weights for both uses.
void mark_training_weights(OptimizerCore::Entry& entry) {
  entry.annex->training_weights.set(entry.state.is_training() &&
                                    (entry.annex->trainable || entry.state.progress().updates > 0));
}

void sort_waiting_merges(std::span<const OptimizerCore::Entry> entries) {
  ScratchVector<Variable> gradients;
  ScratchVector<const Merge*> merges;
  for (const OptimizerCore::Entry& entry : entries) {
    Variable gradient = entry.annex->gradient.exact();
    const Merge* merge =
        gradient.is_sparse() ? as_waiting_merge(gradient.selected_rows()) : nullptr;
    if (merge == nullptr) continue;
    merges.push_back(merge);
    gradients.push_back(std::move(gradient));
  }
  sort_side_by_side(merges);
}

}  // namespace

OptimizerCore::OptimizerCore() = default;

// Where a scope could not end, its weights are now the only ones that are left.
OptimizerCore::~OptimizerCore() {
  for (const Entry& entry : entries_) {
    if (entry.state.is_training()) entry.annex->training_weights.set(false);
  }
}

void OptimizerCore::set_team(std::unique_ptr<Team> team) { team_ = std::move(team); }

std::shared_ptr<Averager> OptimizerCore::find_averager() const {
  for (const Entry& entry : entries_) {
    if (!entry.annex->averager.expired()) return entry.annex->averager.lock();
  }
  return nullptr;
}

void OptimizerCore::guard(FunctionRef<void()> work) const {
  if (team_) return team_->crew().guard(work);
  const std::shared_ptr<Averager> averager = find_averager();
  averager ? averager->crew().guard(work) : work();
}

void OptimizerCore::require_not_stepping(const char* op) const {
  if (is_stepping_) fail("{}: it was called from its own regularizer, clip or schedule", op);
}

void OptimizerCore::require_free(const char* op) const {
  require_not_stepping(op);
  if (is_taken_over_) {
    fail("{}: a StepInBackward runs this optimizer; call backward() alone, or end that first", op);
  }
}

void OptimizerCore::add(const char* op, std::vector<Variable> params, size_t group) {
  require_free(op);
  const Updater& updater = *this->group(op, group).updater;
  params = distinct_parameters(op, std::move(params), /*takes_remote_tables=*/team_ != nullptr);
  std::erase_if(params, [&](const Variable& param) {
    const Entry* known = find(param);
    if (known != nullptr && known->group != group) {
      fail("{}: {} is in group {} already; it can be in one alone", op, describe(param),
           known->group);
    }
    return known != nullptr;
  });
  const bool starts_training =
      training_scopes_ > 0 && !is_serving_ && updater.facts().evaluation_shift != 0;
  std::vector<Entry> added;
  added.reserve(params.size());
  for (const Variable& param : params) {
    if (groups_[group].catches_up()) require_closed_form(op, param, groups_[group].options);
    added.push_back({&annex_of(Access::vertex(param)), group,
                     ParameterState(param, updater, groups_[group].options.rounding)});
    if (starts_training) require_no_other_scope(op, added.back());
  }
  if (team_) {
    ParameterMemory(parameter_memory_).add(op, params);
    team_->admit(op, added, groups_[group]);
  }
  for (Entry& entry : added) {
    if (entry.annex->trainable) entry.state.allocate();
  }
  parameter_memory_.add(op, params);
  for (Entry& entry : added) {
    if (team_ && team_->crew().size() > 1) entry.annex->team = team_;
    index_.emplace(entry.annex, entries_.size());
    if (starts_training) {
      entry.state.set_training(true);
      mark_training_weights(entry);
    }
    entries_.push_back(std::move(entry));
  }
  adjustments_.resize(entries_.size());
}

void OptimizerCore::add_group(const char* op, std::vector<Variable> params, const Group& group) {
  require_free(op);
  check(group.options.clip);
  check(group.options.regularizer);
  if (group.catches_up()) require_rule_can_catch_up(op, *group.updater, team_ != nullptr);
  const auto* global = std::get_if<optim::ClipByGlobalNorm>(&group.options.clip);
  const auto earlier =
      global == nullptr ? global_limits_.end() : global_limits_.find(global->group);
  if (earlier != global_limits_.end() && earlier->second != global->max_norm) {
    fail(
        "{}: it clips to {} by the global norm that another group clips to {}; give those clips "
        "the same max_norm, or different groups",
        op, global->max_norm, earlier->second);
  }
  groups_.push_back(group);
  try {
    add(op, std::move(params), groups_.size() - 1);
  } catch (...) {
    groups_.pop_back();
    throw;
  }
  if (global != nullptr) global_limits_.emplace(global->group, global->max_norm);
  skips_non_finite_ |= group.options.on_non_finite == optim::OnNonFinite::skip;
}

OptimizerCore::Group& OptimizerCore::group(const char* op, size_t index) {
  if (index >= groups_.size()) {
    fail("{}: there is no group {}; they are numbered from 0 to {}", op, index, groups_.size() - 1);
  }
  return groups_[index];
}

OptimizerCore::Entry* OptimizerCore::find(const Variable& param) {
  const auto found = index_.find(find_annex(Access::vertex(param)));
  return found == index_.end() ? nullptr : &entries_[found->second];
}

OptimizerCore::Entry& OptimizerCore::entry_for(const char* op, const Variable& param) {
  if (!param.defined()) fail("{}: the parameter is an undefined Variable", op);
  Entry* entry = find(param);
  if (entry == nullptr) fail("{}: {} is not one of its parameters", op, describe(param));
  return *entry;
}

std::vector<Variable> OptimizerCore::parameters() const {
  std::vector<Variable> params;
  params.reserve(entries_.size());
  for (const Entry& entry : entries_) params.push_back(entry.state.param());
  return params;
}

void OptimizerCore::clear_grad() {
  for (const Entry& entry : entries_) entry.annex->replace_stored_gradient({});
  pending_passes_ = 0;
}

void OptimizerCore::set_learning_rate(const optim::LearningRate& lr, size_t group) {
  constexpr const char* kOp = "Optimizer::set_learning_rate";
  require_not_stepping(kOp);
  Group& chosen = this->group(kOp, group);
  chosen.adjustment.set(chosen.options.lr, lr, has_begun_);
}

void OptimizerCore::begin() {
  has_begun_ = true;
  for (; begun_entries_ < entries_.size(); ++begun_entries_)
    adjustments_[begun_entries_].begin(entries_[begun_entries_].state.param());
}

void OptimizerCore::backward(const char* op, const Variable& loss,
                             const std::vector<Variable>& leave_out,
                             const BackwardOptions& options) {
  std::unordered_set<const Entry*> left_out;
  for (const Variable& variable : leave_out) {
    if (variable.defined()) left_out.insert(find(variable));
  }
  for (const Entry& entry : entries_) {
    if (!left_out.contains(&entry)) entry.annex->gradient.drop_left_overs();
  }
  const auto arrivals = [&] {
    uint64_t total = 0;
    for (const Entry& entry : entries_) total += entry.annex->gradient.arrivals();
    return total;
  };
  guard([&] {
    const uint64_t before = arrivals();
    minimizing_pass(op, loss, leave_out, options);
    if (arrivals() != before) return;
    fail(
        "{}: the loss reaches none of this optimizer's parameters, such as {}; they are frozen or "
        "detached, or the loss comes from another model",
        op, describe(entries_.front().state.param()));
  });
}

bool OptimizerCore::lies_on_a_parameter(const Variable& gradient) const {
  if (recipe_of(gradient) != nullptr) return false;
  const Tensor& values = stored_values(gradient);
  return !values.is_exclusive() && !is_reusable(values) &&
         parameter_memory_.find(values) != nullptr;
}

void OptimizerCore::set_rates(std::span<Group> groups) const {
  const RoleScope role(OpRole::lr_schedule);
  watch_work("learning_rate", [&] {
    for (Group& group : groups) group.rate = group.options.lr.at(applied_steps_);
  });
}

void OptimizerCore::require_steppable(const char* op, const Entry& entry) {
  const Annex& annex = *entry.annex;
  const Variable& param = entry.state.param();
  require_own_value(op, annex, param);
  if (entry.state.is_schedule_free() && !entry.state.is_training()) {
    fail(
        "{}: {} holds its weights for evaluation, and {} needs gradients at others; compute the "
        "loss and step while `const auto training = optimizer.training();` lives",
        op, describe(param), entry.state.updater().facts().name);
  }
  if (annex.store && !entry.state.is_confined())
    require_local(op, param, "only its ShardedOptimizer can update it");
  if (!is_finite_and_not_negative(annex.lr_scale)) {
    fail("{}: the lr_scale of {} is {}; it must be finite and not negative", op, describe(param),
         annex.lr_scale);
  }
}

void OptimizerCore::add_to_plan(StepPlan& plan, const char* op, Entry& entry, Variable gradient) {
  require_steppable(op, entry);
  if (entry.state.is_training() && !is_serving_) mark_training_weights(entry);
  const Annex& annex = *entry.annex;
  const Group& group = groups_[entry.group];
  Job job{.param = &entry.state.param(),
          .part = &entry.state.part(),
          .gradient = std::move(gradient),
          .clip = &group.options.clip,
          .regularizer = &group.options.regularizer,
          .needs_clip = annex.need_clip,
          .is_lazy = group.options.sparse == optim::SparseUpdate::lazy ||
                     group.updater->facts().is_always_lazy};
  const Updater& updater = entry.state.updater();
  if (updater.facts().reach == Updater::Reach::tensor) {
    job.state = &entry.state;
    if (job.is_lazy && job.gradient.is_sparse()) {
      fail(
          "{}: {} has a sparse gradient, but {} updates whole tensors and so cannot be lazy; use "
          "SparseUpdate::exact, or give it another rule",
          op, describe(*job.param), updater.facts().name);
    }
  }
  if (annex.properties.was_used()) {
    plan.use_own_clip(job);
    plan.use_own_regularizer(job);
  }
  const bool defers = group.catches_up() && can_defer(op, job, updater);
  job.is_lazy |= defers;
  Update& update = plan.add(std::move(job), &updater);
  entry.state.prepare(update, group.rate * annex.lr_scale, defers);
  update.is_suspect |= is_wary_;
}

optim::StepResult OptimizerCore::step(const StepSettings& settings, std::span<Entry> entries,
                                      FunctionRef<Variable(Entry&)> gradient_of, bool are_stored) {
  require_not_stepping(settings.op);
  begin();
  if (team_) {
    guard([&] { follow_parameters(settings.op); });
    return team_->step(settings, gradient_of);
  }
  if (const auto averager = settings.is_inside_backward ? nullptr : find_averager())
    return averager->step(*this, settings, gradient_of, are_stored);
  return step_here(settings, entries, gradient_of);
}

optim::StepResult OptimizerCore::step_here(StepSettings settings, std::span<Entry> entries,
                                           FunctionRef<Variable(Entry&)> gradient_of) {
  require_not_stepping(settings.op);
  settle(/*waits=*/false);
  const ScopedValue<bool> stepping(is_stepping_, true);
  const NoGrad no_grad;
  const RoleScope role(OpRole::optimize);
  set_rates(settings.is_inside_backward ? groups().subspan(entries.front().group, 1) : groups());
  settings.skips_non_finite |= skips_non_finite_;
  StepPlan plan(settings, plan_memory_);
  updated_.clear();
  for (Entry& entry : entries) {
    if (entry.state.is_left_behind()) follow_parameters(settings.op);
    Variable gradient = entry.annex->trainable ? gradient_of(entry) : Variable();
    entry.arrivals_used = entry.annex->gradient.arrivals();
    if (!gradient.defined()) continue;
    add_to_plan(plan, settings.op, entry, std::move(gradient));
    updated_.push_back(&entry);
  }
  optim::StepResult result{.applied = true, .lr = groups_.front().rate};
  // Peers, and the steps inside backward before this one, may have had the gradients.
  if (updated_.empty() && settings.peers == nullptr && !is_taken_over_)
    return {.applied = false, .lr = result.lr, .grad_norm = {}};
  if (plan.can_run_unattended()) {
    result.grad_norm = run_unattended(plan, settings);
  } else {
    settle(/*waits=*/true);
    result.applied = plan.measure() && plan.update();
    result.grad_norm = optim::GradNorm(plan.grad_norm());
    is_wary_ |= result.applied && plan.has_large_values();
  }
  skipped_steps_ = result.applied ? 0 : skipped_steps_ + 1;
  if (result.applied) {
    for (Entry* entry : updated_) entry->state.count_update();
    if (!settings.is_inside_backward) ++applied_steps_;
  }
  return result;
}

optim::GradNorm OptimizerCore::run_unattended(StepPlan& plan, const StepSettings& settings) {
  const Device device = updated_.front()->state.param().device();
  if (!is_wary_there_.defined() || is_wary_there_.device() != device) {
    settle(/*waits=*/true);
    is_wary_there_ = Tensor::zeros({}, DType::i32, device);
  }
  Unconfirmed step{!settings.is_inside_backward, nullptr, {}};
  ScratchVector<const Complaints*> complaints;
  for (Entry* entry : updated_) {
    if (entry->complaints == nullptr)
      entry->complaints = &lasting_complaints(*groups_[entry->group].updater, entry->state.param());
    complaints.push_back(entry->complaints);
    step.entries.emplace_back(entry - entries_.data(), entry->state.progress());
  }
  step.verdict = plan.run_unattended(complaints, is_wary_there_);
  unconfirmed_.push_back(std::move(step));
  return plan.takes_norms() ? optim::GradNorm(unconfirmed_.back().verdict) : optim::GradNorm();
}

void OptimizerCore::settle(bool waits) {
  bool has_dropped = false;
  for (; !unconfirmed_.empty(); unconfirmed_.pop_front()) {
    const Unconfirmed& step = unconfirmed_.front();
    if (!waits && !has_dropped && !step.verdict->is_in()) return;
    const Findings findings = step.verdict->wait();
    if (findings.is_dropped == 0) {
      is_wary_ |= findings.has_large_values != 0;
      continue;
    }
    has_dropped = true;
    for (const auto& [entry, before] : step.entries) entries_[entry].state.go_back_to(before);
    if (step.is_counted) --applied_steps_;
  }
  if constexpr (kHasCuda) {
    if (has_dropped) gpu::report_fault(is_wary_there_.device());
  }
}

void OptimizerCore::follow_parameters(const char* op) {
  if (std::ranges::none_of(entries_, &ParameterState::is_left_behind, &Entry::state)) return;
  ParameterMemory memory;
  memory.add(op, parameters());
  for (Entry& entry : entries_) entry.state.follow_parameter();
  parameter_memory_ = std::move(memory);
}

void OptimizerCore::shift_weights(bool to_training) {
  constexpr const char* kOp = "Optimizer::training";
  std::vector<Entry*> shifted;
  for (Entry& entry : entries_) {
    if (is_serving_ || !entry.state.is_schedule_free() || entry.state.is_training() == to_training)
      continue;
    require_not_stepping(kOp);
    require_own_value(kOp, *entry.annex, entry.state.param());
    require_no_other_scope(kOp, entry);
    if (to_training) require_no_evaluation_gradient(kOp, entry);
    shifted.push_back(&entry);
  }
  if (shifted.empty()) return;
  const RoleScope role(OpRole::optimize);
  follow_parameters(kOp);
  for (Entry* entry : shifted) {
    entry->state.expect_gradient(has_waiting_gradient(*entry));
    entry->state.shift(to_training);
    mark_training_weights(*entry);
  }
}

void OptimizerCore::begin_training() {
  ++training_scopes_;
  try {
    guard([&] { shift_weights(/*to_training=*/true); });
  } catch (...) {
    end_training(/*is_unwinding=*/true);
    throw;
  }
}

// Where it cannot be done, the parameters keep their mark, so that evaluating them is still
// refused.
void OptimizerCore::end_training(bool is_unwinding) noexcept {
  if (--training_scopes_ > 0 || (is_unwinding && team_ && team_->crew().size() > 1)) return;
  try {
    shift_weights(/*to_training=*/false);
  } catch (...) {  // NOLINT(bugprone-empty-catch): that mark reports it.
  }
}

optim::StepResult OptimizerCore::step(const StepSettings& settings, std::span<Entry> entries) {
  bool has_sorted = false;
  const auto stored = [&](Entry& entry) {
    StoredGradient& own = entry.annex->gradient;
    Variable gradient = settings.skips_non_finite ? own.overflow() : Variable();
    if (!gradient.defined()) gradient = own.exact();
    if (gradient.is_sparse() && !std::exchange(has_sorted, true)) sort_waiting_merges(entries);
    if (gradient.defined() && lies_on_a_parameter(gradient)) {
      gradient = converted_in_order(gradient, gradient.dtype());
      own.rewrite(gradient, entry.state.param().dtype());
    }
    return gradient;
  };
  return step(settings, entries, stored, /*are_stored=*/true);
}

// The rule's name is in each key, since one rule's "moment" or "velocity" is not another's.
void OptimizerCore::list_state(State& state) {
  require_not_stepping("Checkpoint");
  confirm_steps();
  follow_parameters("Checkpoint");
  state.is_loading() ? state.on_load([this] { begin(); }) : begin();
  state.add_count("steps", applied_steps_);
  list_count_unless_zero(state, "skipped_steps", skipped_steps_);
  list_count_unless_zero(state, "pending_passes", pending_passes_);
  for (size_t i = 0; i < groups_.size(); ++i)
    groups_[i].adjustment.list_state(state, i, groups_[i].options.lr);
  const std::vector<std::string> names = state.names_for(parameters());
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    require_own_value("Checkpoint", *entry.annex, entry.state.param());
    require_evaluation_weights("Checkpoint", entry.state.param());
    state.add(fmt::format("{}.{}", groups_[entry.group].updater->facts().name, names[i]),
              entry.state);
    const Variable& param = entry.state.param();
    state.add_part("changed." + names[i], [&] { adjustments_[i].list_state(state, param); });
    state.add_part("gradient." + names[i], [&] {
      list_pending_gradient(state, param, entry.annex->gradient.arrivals() != entry.arrivals_used);
    });
    // A gradient that waits now may be from the file, or from other ranks in a save.
    const auto expect = [&entry] { entry.state.expect_gradient(has_waiting_gradient(entry)); };
    state.is_loading() ? state.on_load(expect) : expect();
  }
  if (team_) team_->list_state(state, names);
}

}  // namespace reel::detail
