#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace optim_rule_kinds_calls {

using namespace reel;

struct NormalizedSGD {
  static constexpr const char* name = "NormalizedSGD";
  static std::vector<optim::Slot> slots(const Shape& /*shape*/) {
    return {optim::Slot{.name = "largest_norm", .shape = {}, .start = 1}};
  }
  static void update(Variable& p, const Variable& g, std::span<Variable> slots,
                     const optim::Step& step) {
    slots[0] = maximum(slots[0], norm(g));
    p -= step.lr * g / slots[0];
  }
};

struct SlowingSGD {
  static constexpr const char* name = "SlowingSGD";
  static constexpr std::array<const char*, 0> slot_names{};
  static std::array<double, 2> totals(const optim::Step& step) {
    return {step.totals[0] + step.lr, 0};
  }
  template <class Number>
  static void update(Number& p, const Number& g, Number* /*slots*/, const optim::Step& step) {
    p = p - step.lr / (1 + step.totals[0]) * g;
  }
};

[[gnu::used]] inline void rules(const std::vector<Variable>& params,
                                const optim::ParameterFilter& biases) {
  optim::Optimizer optimizer(params, NormalizedSGD{},
                             {.rounding = optim::StochasticRounding{.seed = 1}});
  const optim::Optimizer::Training training = optimizer.training();
  yields<size_t>(
      optimizer.add_group(params, SlowingSGD{}),
      optimizer.add_group(params, optim::RowwiseAdagrad{.epsilon = 1e-8, .initial_accumulator = 0}),
      optimizer.add_group(params, optim::Adam8bit{.beta1 = 0.9,
                                                  .beta2 = 0.999,
                                                  .epsilon = 1e-8,
                                                  .weight_decay = 0,
                                                  .no_decay = biases}),
      optimizer.add_group(params, optim::ScheduleFreeAdamW{.beta1 = 0.9,
                                                           .beta2 = 0.999,
                                                           .epsilon = 1e-8,
                                                           .weight_decay = 0,
                                                           .no_decay = biases}));
}

}  // namespace optim_rule_kinds_calls
