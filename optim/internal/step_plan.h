#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <reel/base/function_ref.h>
#include <reel/optim/internal/job.h>
#include <reel/optim/internal/span_driver.h>
#include <reel/optim/internal/verdict.h>

namespace reel::detail {

/// Other processes, whose plans have the same jobs on other parts of the parameters.
class Peers {
 public:
  /// Turns each job's sums of squares over its part into those over its parameter.
  virtual void add_up(std::span<Squares> squares) = 0;
  /// Whether all can go on. It comes after all that may fail on just one of them.
  virtual bool agree(bool can_go_on) = 0;
  virtual void on_updated(std::span<const Update> updates) = 0;

 protected:
  virtual ~Peers() = default;
};

struct StepSettings {
  const char* op;  ///< For errors.
  bool skips_non_finite = false;
  /// Whether it is for one parameter of many, whose gradients are not all there yet.
  bool is_inside_backward = false;
  Peers* peers = nullptr;
};

/// One step: the updates that it is to make, and the way from their gradients to the fused loop.
class StepPlan {
 public:
  /// Kept from step to step, so that a warm one allocates nothing.
  struct Memory {
    std::vector<Update> updates;
    std::vector<Job> jobs;
    std::vector<std::shared_ptr<const void>> own_settings;
    SpanDriver driver;
  };

  StepPlan(const StepSettings& settings, Memory& memory);
  StepPlan(const StepPlan&) = delete;
  StepPlan& operator=(const StepPlan&) = delete;
  ~StepPlan();

  /// The caller fills in the arrays and the Step of what it returns. What the job points to must
  /// outlive the plan. The updater is null if gradients are only to be stored.
  Update& add(Job&& job, const Updater* updater);

  /// Puts the parameter's own clip or regularizer, if it has one, in the place of the job's.
  void use_own_clip(Job& job);
  void use_own_regularizer(Job& job);

  /// Whether all of it is on one GPU, which can decide all that there is to decide.
  bool can_run_unattended() const;
  /// In place of `measure` and `update`. The arguments are as `gpu::step_unattended` has them.
  std::shared_ptr<const Verdict> run_unattended(std::span<const Complaints* const> complaints,
                                                const Tensor& is_wary);
  bool takes_norms() const { return takes_norms_; }

  /// Checks the gradients, and takes the norms that clips or the settings ask for. False if the
  /// step is to be skipped.
  bool measure();
  /// Set once it has measured.
  std::optional<double> grad_norm() const { return grad_norm_; }

  /// After `measure`. False if the step is skipped; then, or if it throws, nothing has changed.
  bool update();
  /// Whether that has left values from which a later update may overflow.
  bool has_large_values() const { return has_large_values_; }
  /// Or else: stores what the stages make of each gradient.
  void store_gradients();

 private:
  bool is_step() const { return !updates_.empty() && updates_.front().updater != nullptr; }
  bool refuse_non_finite(const std::string& finding) const;
  bool run_ops();  // Users' functions, and rules on whole tensors.
  bool measure_for_rules();
  bool try_out();
  void watch(const char* name, const char* tag, FunctionRef<void()> work) const;
  void watch_updates(FunctionRef<void()> run) const;

  StepSettings settings_;
  std::vector<Update>& updates_;
  std::vector<Job>& jobs_;  // Of each update.
  std::vector<std::shared_ptr<const void>>& own_settings_;
  SpanDriver& driver_;
  bool clips_by_norm_ = false, runs_ops_ = false, rules_need_norms_ = false;
  bool takes_norms_ = settings_.skips_non_finite, has_large_values_ = false;
  std::optional<double> grad_norm_;
};

/// What made a step stop, for its error.
std::string gradient_is_not_finite(const Variable& param, bool is_nan);
[[noreturn]] void fail_non_finite_step(const char* op, const std::string& finding);

/// They last as long as the program, since a GPU may report one after the optimizer has ended.
const Complaints& lasting_complaints(const Updater& updater, const Variable& param);

/// Throws if this clip is by a global norm, which cannot run inside backward.
void require_no_global_norm(const optim::Clip& clip, const Variable& param);

}  // namespace reel::detail
