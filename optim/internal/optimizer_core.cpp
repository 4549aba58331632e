#include <reel/optim/internal/optimizer_core.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/base/internal/option_checks.h>
#include <reel/optim/internal/stages.h>
#include <reel/optim/internal/team.h>

namespace reel::detail {

OptimizerCore::OptimizerCore() = default;
OptimizerCore::~OptimizerCore() = default;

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
  std::vector<Entry> added;
  added.reserve(params.size());
  for (const Variable& param : params) {
    if (groups_[group].catches_up()) require_closed_form(op, param, groups_[group].options);
    added.push_back({&annex_of(Access::vertex(param)), group, ParameterState(param, updater)});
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
    index_.emplace(entry.annex, entries_.size());
    entries_.push_back(std::move(entry));
  }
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

bool OptimizerCore::lies_on_a_parameter(const Variable& gradient) const {
  const Tensor& values = stored_values(gradient);
  return !values.is_exclusive() && parameter_memory_.find(values) != nullptr;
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
  if (annex.remote_table && !entry.state.is_confined())
    require_local(op, param, "only its ShardedOptimizer can update it");
  if (!is_finite_and_not_negative(annex.lr_scale)) {
    fail("{}: the lr_scale of {} is {}; it must be finite and not negative", op, describe(param),
         annex.lr_scale);
  }
}

void OptimizerCore::add_to_plan(StepPlan& plan, const char* op, Entry& entry, Variable gradient) {
  require_steppable(op, entry);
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
  if (annex.properties.was_used()) {
    plan.use_own_clip(job);
    plan.use_own_regularizer(job);
  }
  const bool defers = group.catches_up() && can_defer(op, job, *group.updater);
  job.is_lazy |= defers;
  entry.state.prepare(plan.add(std::move(job), group.updater.get()), group.rate * annex.lr_scale,
                      defers);
}

optim::StepResult OptimizerCore::step(const StepSettings& settings, std::span<Entry> entries,
                                      FunctionRef<Variable(Entry&)> gradient_of, bool are_stored) {
  require_not_stepping(settings.op);
  if (team_) return team_->step(settings, gradient_of);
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
    if (!gradient.defined()) continue;
    add_to_plan(plan, settings.op, entry, std::move(gradient));
    updated_.push_back(&entry);
  }
  optim::StepResult result{.applied = true, .lr = groups_.front().rate};
  if (plan.can_run_unattended()) {
    result.grad_norm = run_unattended(plan, settings);
  } else {
    settle(/*waits=*/true);
    result.applied = plan.measure() && plan.update();
    result.grad_norm = optim::GradNorm(plan.grad_norm());
  }
  if (result.applied) {
    for (Entry* entry : updated_) entry->state.count_update();
    if (!settings.is_inside_backward) ++applied_steps_;
  }
  return result;
}

optim::GradNorm OptimizerCore::run_unattended(StepPlan& plan, const StepSettings& settings) {
  const Device device = updated_.front()->state.param().device();
  if (!halt_.defined() || halt_.device() != device) {
    settle(/*waits=*/true);
    halt_ = Tensor::zeros({}, DType::i32, device);
  }
  std::shared_ptr<const Verdict> verdict = plan.run_unattended(halt_);
  if (verdict != nullptr || !unconfirmed_.empty()) {
    unconfirmed_.push_back({settings, verdict, {}});
    for (const Entry* entry : updated_)
      unconfirmed_.back().entries.push_back(entry - entries_.data());
  }
  return plan.measures_gradients() ? optim::GradNorm(std::move(verdict)) : optim::GradNorm();
}

void OptimizerCore::settle(bool waits) {
  for (; !unconfirmed_.empty(); unconfirmed_.pop_front()) {
    const Verdict* verdict = unconfirmed_.front().verdict.get();
    if (verdict == nullptr) continue;
    if (!waits && !verdict->is_in()) return;
    if (const Findings findings = verdict->wait(); !findings.are_finite())
      take_back_steps(findings);
  }
}

void OptimizerCore::take_back_steps(const Findings& findings) {
  const std::deque<Unconfirmed> steps = std::exchange(unconfirmed_, {});
  halt_ = {};
  for (const Unconfirmed& step : steps) {
    for (const size_t entry : step.entries) entries_[entry].state.take_back_update();
    if (!step.settings.is_inside_backward) --applied_steps_;
  }
  const bool is_gradient = findings.bad_gradient != Findings::kNone;
  const Entry& entry =
      entries_[steps.front().entries[is_gradient ? findings.bad_gradient / 2 : findings.bad_norms]];
  const Variable& param = entry.state.param();
  fail(
      "{}: {}, so nothing was changed by that step or any since, {} in all, as {} runs behind "
      "the program; to go on past such steps, use OnNonFinite::skip",
      steps.front().settings.op,
      is_gradient ? gradient_is_not_finite(param, findings.bad_gradient % 2 == 1)
                  : norms_are_not_finite(*groups_[entry.group].updater, param),
      steps.size(), param.device());
}

void OptimizerCore::follow_parameters(const char* op) {
  ParameterMemory memory;
  memory.add(op, parameters());
  for (Entry& entry : entries_) entry.state.follow_parameter();
  parameter_memory_ = std::move(memory);
}

optim::StepResult OptimizerCore::step(const StepSettings& settings, std::span<Entry> entries) {
  const auto stored = [&](Entry& entry) {
    Variable gradient = entry.annex->stored_gradient();
    if (gradient.defined() && lies_on_a_parameter(gradient)) {
      gradient = copy(gradient.detach(), gradient.dtype());
      entry.annex->replace_stored_gradient(gradient);
    }
    return gradient;
  };
  return step(settings, entries, stored, /*are_stored=*/true);
}

// The rule's name is in each key, since one rule's "moment" or "velocity" is not another's.
void OptimizerCore::list_state(State& state) {
  require_not_stepping("Checkpoint");
  confirm_steps();
  if (pending_passes_ > 0 && !state.is_loading()) {
    fail(
        "Checkpoint::save: a StepInBackward has the gradients of {} passes, which would be lost; "
        "call its flush() first",
        pending_passes_);
  }
  state.on_load([this] {
    if (pending_passes_ > 0) clear_grad();
  });
  state.add_count("steps", applied_steps_);
  for (size_t i = 0; i < groups_.size(); ++i) {
    state.add("lr." + std::to_string(i), groups_[i].options.lr);
  }
  const std::vector<std::string> names = state.names_for(parameters());
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    require_own_value("Checkpoint", *entry.annex, entry.state.param());
    state.add(fmt::format("{}.{}", groups_[entry.group].updater->facts().name, names[i]),
              entry.state);
  }
  if (team_) team_->list_state(state, names);
}

}  // namespace reel::detail
