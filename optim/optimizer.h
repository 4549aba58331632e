#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <reel/autograd/state.h>
#include <reel/autograd/variable.h>
#include <reel/base/named.h>
#include <reel/optim/adagrad_rules.h>
#include <reel/optim/adam_rules.h>
#include <reel/optim/fused_update.h>
#include <reel/optim/grad_norm.h>
#include <reel/optim/options.h>
#include <reel/optim/plateau.h>
#include <reel/optim/row_rules.h>
#include <reel/optim/schedules.h>
#include <reel/optim/sgd_rules.h>

namespace reel {
namespace detail {
class OptimizerCore;
}

namespace optim {

/// What a step did.
struct StepResult {
  bool applied;  ///< False if it was skipped for a NaN or an infinity, or had no gradient.
  double lr;     ///< Of the first group.
  /// The joint norm of the gradients that have `need_clip`, before clipping, if the step took it.
  GradNorm grad_norm;
};

/// One of an optimizer's parameters, and a gradient for it.
struct GradientPair {
  Variable param, grad;  ///< They have one shape, dtype and device; `grad` may be sparse.
};

/// Updates parameters in place from their gradients, by any rule as rule.h describes it.
///
/// An f16 or bf16 parameter gets f32 slots and an f32 master copy, which is updated and then
/// rounded. Writing to the parameter replaces the master's elements that no longer round to it. The
/// gradients of several passes are summed in f32 too, and `grad()` shows that sum rounded.
///
/// A parameter may be channels last, or lie without gaps in any other order; a sparse gradient
/// needs its first axis outermost. Its slots, master and averages lie as it does. A step gives the
/// bits of the row-major one, except that norms are summed in another order. When `Module::to`
/// changes a dtype or layout, the optimizer and averages follow, but a change to f32 or f64 drops
/// the master's extra digits.
class Optimizer {
 public:
  /// While it lives, the parameters of a schedule-free rule hold the weights at which gradients are
  /// taken; at all other times they hold those to evaluate and save. A step outside it is an Error,
  /// as is beginning it with a gradient from outside. So is, inside it, saving or loading them, or
  /// calling their model under NoGrad or in eval mode. All ranks that train begin and end it
  /// together. Other rules need none.
  ///
  /// Beginning and ending it each take a pass over the weights. An exception cannot end it on
  /// several ranks, so load a checkpoint after one.
  class Training {
   public:
    Training(const Training&) = delete;
    Training& operator=(const Training&) = delete;
    ~Training();

   private:
    friend Optimizer;
    Training(std::shared_ptr<detail::OptimizerCore> core, detail::Statement& statement);
    detail::Named named_;
    std::shared_ptr<detail::OptimizerCore> core_;
    int exceptions_at_start_;
  };

  /// The parameters are leaves of any float dtype, and form group 0. One that is listed twice is
  /// updated once, and their order does not change the result. Throws if there are none, or for bad
  /// options.
  template <Rule UpdateRule>
  Optimizer(std::vector<Variable> params, const UpdateRule& rule, Options options = {})
      : Optimizer(detail::make_updater(rule), std::move(params), std::move(options)) {}

  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Adds parameters with a rule and options of their own, and returns the new group's number. No
  /// option is inherited; to do that, start from a copy of `options()`.
  template <Rule UpdateRule>
  size_t add_group(std::vector<Variable> params, const UpdateRule& rule, Options options = {}) {
    return add_updated_group(detail::make_updater(rule), std::move(params), std::move(options));
  }
  /// Likewise, with the rule of group 0.
  size_t add_group(std::vector<Variable> params, Options options);
  /// They count their own updates from the start, at the rate that the schedule has reached.
  void add_parameters(std::vector<Variable> params, size_t group = 0);

  /// Clips, regularizes and updates, in one pass over memory, after one that checks the gradients.
  /// They stay as they were. A parameter that has none, or is not `trainable`, is skipped whole.
  StepResult step();

  /// As in `const auto training = optimizer.training();`. Such scopes may nest.
  [[nodiscard]] Training training(detail::Statement&& statement = {});

  /// Makes the gradients of all groups absent. Until then, passes add to them.
  void clear_grad();

  /// `loss.backward()`, `step()` and `clear_grad()`. The gradients are cleared even if it throws,
  /// so a bad batch does not spoil the next. No gradient flows into the variables in `leave_out`,
  /// and parameters among them are neither updated nor cleared. Throws if the loss reaches none of
  /// its parameters.
  ///
  /// Another optimizer's parameters keep what they get from this loss, for that one's `step()`. Its
  /// `minimize`, or a plain `backward` that reaches them, starts without that.
  StepResult minimize(const Variable& loss);
  StepResult minimize(const Variable& loss, const std::vector<Variable>& leave_out,
                      const BackwardOptions& options = {});

  /// The first half of `minimize`: runs backward, and takes the stored gradient from each of its
  /// trainable parameters that has one.
  std::vector<GradientPair> compute_gradients(const Variable& loss,
                                              const std::vector<Variable>& leave_out = {},
                                              const BackwardOptions& options = {});
  /// The second half: a step on these gradients, which leaves stored ones alone. Each is for
  /// another of its parameters, and an undefined one is skipped.
  StepResult apply_gradients(const std::vector<GradientPair>& pairs);

  /// The rate that the next step will use.
  double learning_rate(size_t group = 0) const;
  /// For all groups, or for one. A schedule goes on from `applied_steps()`. Checkpoints hold a
  /// number that is set so. After a load, a step throws until a schedule that was set is set again.
  void set_learning_rate(const LearningRate& lr);
  void set_learning_rate(const LearningRate& lr, size_t group);

  /// Those that were not skipped. This, `slot` and checkpoints wait for steps that a GPU is still
  /// checking, and throw if one of them met an error that has not been reported.
  int64_t applied_steps() const;
  /// A copy of a group's. Here and elsewhere, a group that it lacks is an Error.
  const Options options(size_t group = 0) const;  // NOLINT(*-const-return-type)
  /// Of all groups, each once.
  std::vector<Variable> parameters() const;

  /// A copy of the rule's state for a parameter, such as Adam's "moment1", or of the f32 "master"
  /// of an f16 or bf16 one.
  Tensor slot(const Variable& param, const std::string& name) const;

  /// Slots, counts, the state of schedules, gradients that await a step, and what has been changed
  /// of its rates and of its parameters' attributes, clips and regularizers while it trained.
  void list_state(State& state) const;

 protected:  // Internal.
  /// For one that steps with other processes. The core has its team, and no parameters yet.
  Optimizer(const char* op, std::shared_ptr<detail::OptimizerCore> core,
            std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
            Options options);
  detail::OptimizerCore& core() const;

 private:
  friend class LossScaler;
  friend class StepInBackward;

  Optimizer(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
            Options options);
  size_t add_updated_group(std::shared_ptr<const detail::Updater> updater,
                           std::vector<Variable> params, Options options);

  std::shared_ptr<detail::OptimizerCore> core_;
};

}  // namespace optim
}  // namespace reel
