#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace optim_calls {

using namespace reel;

static_assert(std::has_virtual_destructor_v<optim::Optimizer>);
static_assert(std::has_virtual_destructor_v<optim::Average>);

[[gnu::used]] inline void optimizers(const std::vector<Variable>& params, const Variable& loss,
                                     State& state) {
  const optim::Options options{.lr = 0.1,
                               .clip = optim::ClipByNorm{.max_norm = 1},
                               .regularizer = optim::L2Decay{.coeff = 1e-4},
                               .sparse = optim::SparseUpdate::lazy,
                               .on_non_finite = optim::OnNonFinite::skip};
  optim::Optimizer optimizer(params, optim::SGD{});
  optimizer = optim::Optimizer(params, optim::Adam{}, {.on_non_finite = optim::OnNonFinite::fail});
  yields<size_t>(optimizer.add_group(params, optim::SGD{}),
                 optimizer.add_group(params, optim::SGD{}, options),
                 optimizer.add_group(params, {.lr = 0.1}));
  optimizer.add_parameters(params);
  optimizer.add_parameters(params, 1);

  yields<optim::StepResult>(optimizer.step(), optimizer.minimize(loss),
                            optimizer.minimize(loss, params),
                            optimizer.minimize(loss, params, {.retain_graph = true}));
  yields<std::vector<optim::GradientPair>>(
      optimizer.compute_gradients(loss),
      optimizer.compute_gradients(loss, params, {.retain_graph = true}));
  yields<optim::StepResult>(optimizer.apply_gradients({{.param = params[0], .grad = loss}}));
  optimizer.clear_grad();

  optimizer.set_learning_rate(0.1);
  optimizer.set_learning_rate(0.1, 1);
  yields<double>(optimizer.learning_rate(), optimizer.learning_rate(1));
  yields<int64_t>(optimizer.applied_steps());
  yields<optim::Options>(optimizer.options(), optimizer.options(1));
  yields<std::vector<Variable>>(optimizer.parameters());
  yields<Tensor>(optimizer.slot(params[0], "moment1"));
  optimizer.list_state(state);
}

[[gnu::used]] inline void moves(optim::Optimizer& optimizer, optim::ModelAverage& average) {
  const optim::Optimizer moved = std::move(optimizer);
  const optim::ModelAverage also_moved = std::move(average);
}

[[gnu::used]] inline void results(const optim::StepResult& result) {
  const optim::GradNorm& norm = result.grad_norm;
  const std::optional<double> known = norm;
  yields<bool>(result.applied, norm.has_value(), norm == known, norm == optim::GradNorm(),
               norm == optim::GradNorm(known));
  if (norm) yields<double>(result.lr, norm.value(), *norm, norm.value_or(0));
}

template <optim::Rule... Rules>
void step_by(const std::vector<Variable>& params, const Rules&... each) {
  (optim::Optimizer(params, each).step(), ...);
}

[[gnu::used]] inline void rules(const std::vector<Variable>& params,
                                const optim::ParameterFilter& biases) {
  step_by(params, optim::SGD{}, optim::Momentum{.momentum = 0.9, .nesterov = true},
          optim::LarsMomentum{.momentum = 0.9,
                              .lars_coeff = 1e-3,
                              .weight_decay = 0.1,
                              .epsilon = 0,
                              .no_decay = biases});
  step_by(params, optim::Adagrad{.epsilon = 1e-6, .initial_accumulator = 0.1},
          optim::DecayedAdagrad{.decay = 0.9, .epsilon = 1e-6},
          optim::Adadelta{.rho = 0.9, .epsilon = 1e-6},
          optim::RMSProp{.rho = 0.9, .epsilon = 1e-6, .momentum = 0.9, .centered = true},
          optim::Ftrl{.l1 = 0.1, .l2 = 0.1, .lr_power = -0.5});
  step_by(
      params, optim::Adam{.beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-6, .amsgrad = true},
      optim::AdamW{.beta1 = 0.9,
                   .beta2 = 0.99,
                   .epsilon = 1e-6,
                   .weight_decay = 0.1,
                   .amsgrad = true,
                   .no_decay = biases},
      optim::Adamax{.beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-6},
      optim::Lamb{
          .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-6, .weight_decay = 0.1, .no_decay = biases});
  optim::Adam{}.check();
  yields<const char*>(optim::Adam::name, optim::Adam::slot_names[0]);
  yields<bool>(optim::SGD::rests_at_zero, optim::Ftrl::is_always_lazy);
}

/// With every optional member, and all that a rule may do to its numbers.
struct OwnRule {
  optim::ParameterFilter no_decay = {};

  static constexpr const char* name = "OwnRule";
  static constexpr std::array slot_names{"first", "second"};
  static constexpr bool rests_at_zero = false, is_always_lazy = true;
  static void check() {}
  static bool uses_slot(int slot) { return slot == 0; }
  static double slot_start(int /*slot*/) { return 1; }

  static double constants(const optim::Step& step) {
    yields<int64_t>(step.count);
    yields<DType>(step.dtype);
    yields<bool>(step.decays, step == optim::Step{});
    return step.lr * step.norms[0];
  }

  template <class Number>
  static std::array<Number, 2> norm_terms(const Number& p, const Number& g, Number* /*slots*/,
                                          double /*rate*/) {
    return {p, g};
  }

  template <class Number>
  static void update(Number& p, const Number& g, Number* slots, double rate) {
    Number& s = slots[0];
    s += maximum(abs(g), 1) * minimum(sign(g), -p);
    s *= sqrt(s) / exp(g) - log(s) + tanh(pow(g, 2));
    s /= where(((g < p) & (g > 0)) | !isnan(g), 1, s);
    p -= where((g <= p && g >= 0) || g == p || g != 0, rate * s, 0);
  }
};

[[gnu::used]] inline void own_rule(const std::vector<Variable>& params) {
  step_by(params, OwnRule{});
}

[[gnu::used]] inline void stages(const std::vector<Variable>& params,
                                 const optim::GradientFunction& function) {
  optim::set_clip(params[0], optim::ClipByValue{.min = -1, .max = 1});
  optim::set_clip(params[0], optim::CustomClip{.apply = function, .elementwise = true});
  optim::set_clip(params[0], {});
  optim::set_regularizer(params[0],
                         optim::CustomRegularizer{.apply = function, .elementwise = false});
  optim::set_regularizer(params[0], {});
  yields<optim::Clip>(optim::clip_of(params[0]));
  yields<optim::Regularizer>(optim::regularizer_of(params[0]));

  const optim::ClipByGlobalNorm clip{.max_norm = 1, .group = "all"};
  yields<std::optional<double>>(optim::clip_gradients(params, clip),
                                optim::clip_gradients(params, clip, optim::SparseUpdate::exact));
  optim::regularize_gradients(params, optim::L1Decay{.coeff = 0.1});
  optim::regularize_gradients(params, optim::L2Decay{0.1}, optim::SparseUpdate::catch_up);
}

template <class... Schedules>
void follow(const Schedules&... each) {
  yields<double>(each(5)..., optim::LearningRate(each).at(5)...);
}

[[gnu::used]] inline void schedules(State& state) {
  follow(optim::PiecewiseDecay{.boundaries = {9}, .values = {1, 0.1}},
         optim::ExponentialDecay{.lr = 1, .decay_steps = 9, .decay_rate = 0.5, .staircase = true},
         optim::NaturalExpDecay{.lr = 1, .decay_steps = 9, .decay_rate = 0.5, .staircase = true},
         optim::InverseTimeDecay{.lr = 1, .decay_steps = 9, .decay_rate = 0.5, .staircase = true},
         optim::PolynomialDecay{.lr = 1, .decay_steps = 9, .end_lr = 0, .power = 2, .cycle = true},
         optim::CosineDecay{.lr = 1, .steps_per_epoch = 9, .epochs = 3},
         optim::CosineAnnealing{.lr = 1, .total_steps = 9, .min_lr = 0.1},
         optim::NoamDecay{.d_model = 512, .warmup_steps = 9, .lr = 1},
         optim::LinearWarmup{.warmup_steps = 9, .then = 0.1, .start_lr = 0},
         optim::OneCycle{.max_lr = 1,
                         .total_steps = 9,
                         .pct_start = 0.5,
                         .div_factor = 10,
                         .final_div_factor = 100,
                         .linear = true,
                         .three_phase = true});
  follow([](int64_t n) { return n < 9 ? 1.0 : 0.1; });

  optim::ReduceOnPlateau plateau(optim::PlateauOptions{.lr = 1,
                                                       .factor = 0.5,
                                                       .patience = 3,
                                                       .threshold = 0.1,
                                                       .threshold_is_relative = false,
                                                       .maximize = true,
                                                       .cooldown = 1,
                                                       .min_lr = 0.1,
                                                       .epsilon = 0});
  yields<bool>(plateau.observe(0.5));
  follow(plateau, std::ref(plateau));
  optim::LearningRate(0.1).list_state(state);
}

[[gnu::used]] inline void averages(const std::vector<Variable>& params, State& state) {
  optim::ModelAverage plain(
      params, optim::ModelAverageOptions{.rate = 0.1, .min_window = 1, .max_window = 9});
  optim::ExponentialMovingAverage moving(params);
  moving = optim::ExponentialMovingAverage(
      params, optim::MovingAverageOptions{.decay = 0.99, .ramp = true});
  optim::Average& average = plain;
  average.update();
  const optim::Average::Applied applied = average.apply();
  yields<Tensor>(average.value(params[0]));
  average.list_state(state);
}

[[gnu::used]] inline void other_steps(optim::Optimizer& optimizer, const Variable& loss,
                                      State& state) {
  optim::LossScaler scaler(optim::LossScalerOptions{.initial_scale = 1024, .growth_interval = 9});
  yields<Variable>(scaler.scale(loss));
  yields<optim::StepResult>(scaler.step(optimizer), scaler.minimize(optimizer, loss));
  yields<bool>(scaler.unscale(optimizer));
  yields<double>(optim::LossScaler().factor());
  scaler.list_state(state);

  const optim::StepInBackward each_pass(optimizer);
  optim::StepInBackward every_fourth(optimizer, 4);
  yields<int64_t>(each_pass.pending_passes());
  every_fourth.flush();
}

}  // namespace optim_calls
