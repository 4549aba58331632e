#include <reel/optim/optimizer.h>

#include <exception>
#include <unordered_set>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/at_exit.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/optimizer_core.h>

namespace reel::optim {

using detail::fail;
using Entry = detail::OptimizerCore::Entry;

Optimizer::Optimizer(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
                     Options options)
    : Optimizer("Optimizer", std::make_shared<detail::OptimizerCore>(), std::move(updater),
                std::move(params), std::move(options)) {}

Optimizer::Optimizer(const char* op, std::shared_ptr<detail::OptimizerCore> core,
                     std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
                     Options options)
    : core_(std::move(core)) {
  core_->guard([&] {
    if (params.empty()) fail("{}: the list of parameters is empty", op);
    core_->add_group(op, std::move(params), {std::move(updater), std::move(options)});
  });
}

Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

detail::OptimizerCore& Optimizer::core() const {
  if (!core_) fail("Optimizer: it has been moved from");
  return *core_;
}

size_t Optimizer::add_updated_group(std::shared_ptr<const detail::Updater> updater,
                                    std::vector<Variable> params, Options options) {
  core().guard([&] {
    core().add_group("Optimizer::add_group", std::move(params),
                     {std::move(updater), std::move(options)});
  });
  return core().groups().size() - 1;
}

size_t Optimizer::add_group(std::vector<Variable> params, Options options) {
  return add_updated_group(core().groups().front().updater, std::move(params), std::move(options));
}

void Optimizer::add_parameters(std::vector<Variable> params, size_t group) {
  core().guard([&] { core().add("Optimizer::add_parameters", std::move(params), group); });
}

StepResult Optimizer::step() {
  constexpr const char* kOp = "Optimizer::step";
  core().require_free(kOp);
  return core().step({kOp}, core().entries());
}

Optimizer::Training::Training(std::shared_ptr<detail::OptimizerCore> core,
                              detail::Statement& statement)
    : named_(statement, "optimizer.training"),
      core_(std::move(core)),
      exceptions_at_start_(std::uncaught_exceptions()) {
  core_->begin_training();
}

Optimizer::Training::~Training() {
  core_->end_training(std::uncaught_exceptions() > exceptions_at_start_);
}

Optimizer::Training Optimizer::training(detail::Statement&& statement) {
  core();
  return {core_, statement};
}

// Left in a loop that sums batches inside backward, it would silently stop all training.
void Optimizer::clear_grad() {
  if (core().pending_passes() > 0) core().require_free("Optimizer::clear_grad");
  core().clear_grad();
}

StepResult Optimizer::minimize(const Variable& loss) { return minimize(loss, {}); }

StepResult Optimizer::minimize(const Variable& loss, const std::vector<Variable>& leave_out,
                               const BackwardOptions& options) {
  constexpr const char* kOp = "Optimizer::minimize";
  core().require_free(kOp);
  if (!leave_out.empty()) return apply_gradients(compute_gradients(loss, leave_out, options));
  // The same, without allocating a list.
  const detail::AtExit clear([&] { clear_grad(); });
  core().backward(kOp, loss, {}, options);
  return step();
}

std::vector<GradientPair> Optimizer::compute_gradients(const Variable& loss,
                                                       const std::vector<Variable>& leave_out,
                                                       const BackwardOptions& options) {
  constexpr const char* kOp = "Optimizer::compute_gradients";
  core().require_free(kOp);
  std::unordered_set<const Entry*> left_out;
  for (const Variable& variable : leave_out) {
    if (variable.defined()) left_out.insert(core().find(variable));
  }
  const detail::AtExit clear([&] {
    for (const Entry& entry : core().entries()) {
      if (!left_out.contains(&entry)) entry.annex->replace_stored_gradient({});
    }
  });
  core().backward(kOp, loss, leave_out, options);
  std::vector<GradientPair> pairs;
  for (const Entry& entry : core().entries()) {
    if (left_out.contains(&entry) || !entry.annex->trainable) continue;
    Variable gradient = entry.annex->stored_gradient();
    if (gradient.defined()) pairs.push_back({entry.state.param(), std::move(gradient)});
  }
  return pairs;
}

StepResult Optimizer::apply_gradients(const std::vector<GradientPair>& pairs) {
  constexpr const char* kOp = "Optimizer::apply_gradients";
  core().require_free(kOp);
  core().follow_parameters(kOp);
  const std::span<Entry> entries = core().entries();
  std::vector<Variable> gradients(entries.size());
  for (const auto& [param, grad] : pairs) {
    Variable& gradient = gradients[&core().entry_for(kOp, param) - entries.data()];
    if (!grad.defined()) continue;
    if (gradient.defined()) {
      fail("{}: got two gradients for {}; add them up first", kOp, detail::describe(param));
    }
    detail::require_fitting_given_gradient(kOp, param, grad);
    gradient = detail::merged(grad.detach());
    if (core().lies_on_a_parameter(gradient))
      gradient = detail::converted_in_order(gradient, gradient.dtype());
  }
  return core().step({kOp}, entries,
                     [&](Entry& entry) { return gradients[&entry - entries.data()]; });
}

double Optimizer::learning_rate(size_t group) const {
  return core().group("Optimizer::learning_rate", group).options.lr.at(core().applied_steps());
}

void Optimizer::set_learning_rate(const LearningRate& lr) {
  for (size_t group = 0; group < core().groups().size(); ++group) set_learning_rate(lr, group);
}

void Optimizer::set_learning_rate(const LearningRate& lr, size_t group) {
  core().set_learning_rate(lr, group);
}

int64_t Optimizer::applied_steps() const {
  core().confirm_steps();
  return core().applied_steps();
}

const Options Optimizer::options(size_t group) const {  // NOLINT(*-const-return-type)
  return core().group("Optimizer::options", group).options;
}

std::vector<Variable> Optimizer::parameters() const { return core().parameters(); }

Tensor Optimizer::slot(const Variable& param, const std::string& name) const {
  core().confirm_steps();
  core().follow_parameters("Optimizer::slot");
  return core().entry_for("Optimizer::slot", param).state.slot(name);
}

void Optimizer::list_state(State& state) const { core().list_state(state); }

}  // namespace reel::optim
