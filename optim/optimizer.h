#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/optim/options.h>
#include <reel/optim/rules.h>
#include <reel/optim/updater.h>

namespace reel::optim {

struct StepResult {
  bool applied;
  double lr;
  /// The global norm before clipping, where the step had to compute it.
  std::optional<double> grad_norm;
};

/// Updates parameters in place from their stored gradients, by any rule in rules.h.
class Optimizer {
 public:
  /// The parameters are contiguous f32 or f64 leaves. One that is listed twice is updated once, and
  /// their order does not change the result.
  template <Rule UpdateRule>
  Optimizer(std::vector<Variable> params, UpdateRule rule, Options options = {})
      : Optimizer(detail::make_updater(rule), std::move(params), std::move(options)) {}

  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  ~Optimizer();

  /// Clips, regularizes and updates, in one pass over memory. Gradients stay as they were. A
  /// parameter that has no gradient, or is not `trainable`, is skipped whole.
  StepResult step();

  void clear_grad();

  /// `loss.backward()`, `step()` and `clear_grad()`. The gradients are cleared even if it throws,
  /// so a bad batch does not spoil the next.
  StepResult minimize(const Variable& loss);

  /// A copy of the rule's state for a parameter, such as Adam's "moment1".
  Tensor slot(const Variable& param, const std::string& name);

 private:
  class Impl;

  Optimizer(std::unique_ptr<detail::Updater> updater, std::vector<Variable> params,
            Options options);
  Impl& impl();

  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::optim
