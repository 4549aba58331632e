#pragma once

#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include <reel/autograd/internal/annex.h>
#include <reel/optim/internal/adjustments.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/optim/internal/parameter_state.h>
#include <reel/optim/internal/step_plan.h>
#include <reel/optim/optimizer.h>

namespace reel::detail {

class Averager;
class Team;

/// An optimizer's groups and parameters, and the one step that every way of stepping goes through.
class OptimizerCore {
 public:
  struct Group {
    bool catches_up() const { return options.sparse == optim::SparseUpdate::catch_up; }

    std::shared_ptr<const Updater> updater;
    optim::Options options;
    double rate = 0;  ///< Of the step in progress.
    RateAdjustment adjustment = {};
  };

  struct Entry {
    Annex* annex;
    size_t group;
    ParameterState state;
    uint64_t arrivals_used = 0;              ///< Of its stored gradient, at its last step.
    const Complaints* complaints = nullptr;  ///< Once a GPU has stepped it unattended.
  };

  OptimizerCore();
  OptimizerCore(const OptimizerCore&) = delete;
  OptimizerCore& operator=(const OptimizerCore&) = delete;
  ~OptimizerCore();

  /// Before it has parameters.
  void set_team(std::unique_ptr<Team> team);
  /// Null in an optimizer of one process.
  Team* team() const { return team_.get(); }
  /// Runs work whose failure here is to fail the next call of the team's other processes too.
  void guard(FunctionRef<void()> work) const;

  /// All or nothing. One that is in that group already is left as it is.
  void add(const char* op, std::vector<Variable> params, size_t group);
  void add_group(const char* op, std::vector<Variable> params, const Group& group);

  Group& group(const char* op, size_t index);
  std::span<Group> groups() { return groups_; }
  std::span<Entry> entries() { return entries_; }
  std::vector<Variable> parameters() const;
  /// Null if it is not one of its parameters.
  Entry* find(const Variable& param);
  Entry& entry_for(const char* op, const Variable& param);

  int64_t applied_steps() const { return applied_steps_; }
  void set_applied_steps(int64_t steps) { applied_steps_ = steps; }
  bool skips_non_finite() const { return skips_non_finite_; }
  /// Those that were skipped for NaN or an infinity since one was applied.
  int64_t skipped_steps() const { return skipped_steps_; }
  void set_learning_rate(const optim::LearningRate& lr, size_t group);

  /// The pass of `minimize`. It starts without what other optimizers' have left over, and throws if
  /// it gives none of the parameters a gradient.
  void backward(const char* op, const Variable& loss, const std::vector<Variable>& leave_out,
                const BackwardOptions& options);

  /// Updates those of `entries` that are trainable and have a gradient, which is merged if it is
  /// sparse. The schedules move on unless it is inside backward.
  optim::StepResult step(const StepSettings& settings, std::span<Entry> entries,
                         FunctionRef<Variable(Entry&)> gradient_of, bool are_stored = false);
  /// Likewise without its team, for gradients of the entries' parts.
  optim::StepResult step_here(StepSettings settings, std::span<Entry> entries,
                              FunctionRef<Variable(Entry&)> gradient_of);
  /// Likewise from their stored gradients.
  optim::StepResult step(const StepSettings& settings, std::span<Entry> entries);

  /// Waits for what a GPU found in the steps that it ran unattended. It takes back the counts of
  /// those that were dropped for a fault, and throws that unless a read has done so.
  void confirm_steps() {
    if (!is_stepping_) settle(/*waits=*/true);
  }

  /// Takes the state along with the parameters that `Module::to` has moved or converted.
  void follow_parameters(const char* op);

  /// Whether it would change under an update, as one that lies on a parameter's memory does.
  bool lies_on_a_parameter(const Variable& gradient) const;

  static void require_steppable(const char* op, const Entry& entry);
  void require_not_stepping(const char* op) const;
  /// Likewise, and throws while a StepInBackward has taken over.
  void require_free(const char* op) const;
  void set_taken_over(bool is_taken_over) {
    is_taken_over_ = is_taken_over;
    if (!is_taken_over) pending_passes_ = 0;  // A load may have brought some before it began.
  }

  /// The passes whose gradients a StepInBackward has stored for its next step.
  int64_t pending_passes() const { return pending_passes_; }
  void count_pass() { ++pending_passes_; }
  /// Also forgets those passes.
  void clear_grad();

  /// For `Optimizer::Training`.
  void begin_training();
  void end_training(bool is_unwinding) noexcept;

  void list_state(State& state);

 private:
  struct Unconfirmed {
    bool is_counted;
    std::shared_ptr<const Verdict> verdict;
    std::vector<std::pair<size_t, ParameterState::Progress>> entries;  // As they were before.
  };

  std::shared_ptr<Averager> find_averager() const;
  optim::GradNorm run_unattended(StepPlan& plan, const StepSettings& settings);
  void settle(bool waits);
  void begin();
  void shift_weights(bool to_training);
  void set_rates(std::span<Group> groups) const;
  void add_to_plan(StepPlan& plan, const char* op, Entry& entry, Variable gradient);

  std::vector<Group> groups_;
  std::vector<Entry> entries_;
  std::unordered_map<const Annex*, size_t> index_;
  ParameterMemory parameter_memory_;
  std::unordered_map<std::string, double> global_limits_;  // Of the groups' clips, by name.
  bool skips_non_finite_ = false;
  int64_t applied_steps_ = 0, skipped_steps_ = 0, pending_passes_ = 0;
  bool has_begun_ = false;                         // With a step or a checkpoint.
  std::vector<ParameterAdjustments> adjustments_;  // Of each entry, and out of a step's way.
  size_t begun_entries_ = 0;
  int training_scopes_ = 0;

  bool is_stepping_ = false, is_taken_over_ = false;
  std::vector<Entry*> updated_;
  StepPlan::Memory plan_memory_;
  std::deque<Unconfirmed> unconfirmed_;
  bool is_wary_ = false;  // Whether it has seen large values, so that it tries out every update.
  Tensor is_wary_there_;  // Likewise on the GPU of those steps, which knows it sooner.
  std::shared_ptr<Team> team_;
};

}  // namespace reel::detail
