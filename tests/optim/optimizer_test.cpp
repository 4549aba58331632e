#include <algorithm>
#include <cmath>

#include "support/golden.h"
#include "support/support.h"

namespace reel::test {
namespace {

using namespace optim;

// Parameters start at 1.
Variable with_gradient(const Values& gradient, DType dtype = DType::f32) {
  Variable p = param(Values(gradient.size(), 1), dtype);
  p.set_grad(tensor(gradient, dtype));
  return p;
}

Optimizer make_optimizer(const std::string& name, const Variables& params) {
  Options options{.lr = 0.1};
  if (name.ends_with("+clip+decay"))
    options = {.lr = 0.1, .clip = ClipByGlobalNorm{3}, .regularizer = L2Decay{0.1}};
  if (name.starts_with("SGD")) return {params, SGD{}, options};
  if (name.starts_with("Momentum")) return {params, Momentum{}, options};
  if (name.starts_with("Nesterov"))
    return {params, Momentum{.momentum = 0.8, .nesterov = true}, options};
  if (name.starts_with("Adagrad"))
    return {params, Adagrad{.epsilon = 0.01, .initial_accumulator = 0.5}, options};
  if (name.starts_with("Adam")) return {params, Adam{}, options};
  return {params, Adam{.beta1 = 0.5, .beta2 = 0.6, .epsilon = 0.01, .amsgrad = true}, options};
}

TEST(Optimizer, FollowsPyTorchsTrajectories) {
  for (const GoldenCase& golden : read_golden("optimizers.txt")) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      SCOPED_TRACE(golden.name + " " + to_string(dtype));
      for_each_instruction_set([&] {
        Variables params;
        for (const Tensor& initial : golden.tensors.at("initial"))
          params.push_back(parameter(initial.to(dtype)));
        Optimizer optimizer = make_optimizer(golden.name, params);
        size_t next = 0;
        for (const Tensor& gradient : golden.tensors.at("gradient")) {
          params[next++ % params.size()].set_grad(gradient.to(dtype));
          if (next % params.size() == 0) optimizer.step();
        }
        const double tolerance = dtype == DType::f32 ? 1e-6 : 1e-13;
        for (size_t i = 0; i < params.size(); ++i) {
          EXPECT_TRUE(
              near(params[i], values_of(golden.tensors.at("final")[i]), tolerance, tolerance));
        }
      });
    }
  }
}

TEST(Adam, CorrectsItsBiasBeforeAddingEpsilon) {
  const Variable p = with_gradient({1, 1e-8, 0});
  Optimizer({p}, Adam{}, {.lr = 0.1}).step();
  EXPECT_TRUE(near(p, {0.9, 0.95, 1}));
}

TEST(Adam, StaysBoundedWithoutEpsilonWhenItsSecondMomentUnderflows) {
  const Variable p = with_gradient({1e-18, 0, 1e-9});
  Optimizer({p}, Adam{.epsilon = 0}, {.lr = 0.1}).step();
  EXPECT_TRUE(near(p.value().slice(0, 0, 1), {0.95}, 0, 0.05));
  EXPECT_TRUE(near(p.value().slice(0, 1, 3), {1, 0.9}));
}

TEST(Optimizer, SkipsAParameterWithoutAGradientWhole) {
  const Variable busy = with_gradient({1});
  Variable late = param({1});
  Variable frozen = with_gradient({1});
  frozen.attributes().trainable = false;
  Optimizer optimizer({busy, late, frozen}, Adam{}, {.lr = 0.1, .regularizer = L2Decay{0.5}});
  optimizer.step();
  EXPECT_TRUE(near(late, {1}, 0));
  EXPECT_TRUE(near(frozen, {1}, 0));
  late.set_grad(tensor({3}));
  frozen.attributes().trainable = true;
  optimizer.step();
  EXPECT_TRUE(near(late, {0.9}));  // Their own first steps.
  EXPECT_TRUE(near(frozen, {0.9}));
}

TEST(Optimizer, UpdatesInPlaceOnceAndLeavesGradientsAlone) {
  Variable p = with_gradient({3, 4});
  p.attributes().lr_scale = 2;
  const Variable stale = sum(p * p);
  const void* memory = p.value().raw_data();
  const StepResult result =
      Optimizer({p, p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{1}}).step();
  EXPECT_TRUE(result.applied);
  EXPECT_EQ(result.lr, 0.1);
  EXPECT_EQ(result.grad_norm, 5);
  EXPECT_TRUE(near(p, {0.88, 0.84}));
  EXPECT_TRUE(near(p.grad(), {3, 4}, 0));
  EXPECT_EQ(p.value().raw_data(), memory);
  EXPECT_ERROR(stale.backward(), "mul", "optimizer step");
}

TEST(Optimizer, MinimizeClearsGradientsEvenWhenItThrows) {
  const Variable p = param({1});
  Optimizer optimizer({p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{10}});
  EXPECT_ERROR(optimizer.minimize(p * kNaN), "NaN");
  optimizer.minimize(p * p);
  EXPECT_TRUE(near(p, {0.8}));
  EXPECT_FALSE(p.grad().defined());
}

TEST(Clip, SeesTheSumOfAccumulatedBatches) {
  const Variable p = param({1, 1});
  backward({p}, {tensor({2, 0})});
  backward({p}, {tensor({0, 2})});
  Optimizer({p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{1}}).step();
  EXPECT_TRUE(near(p, {0.9292893, 0.9292893}));
}

TEST(Clip, LeavesOutDecayAndExemptParameters) {
  const Variable clipped = with_gradient({3, 4});
  Variable exempt = with_gradient({12}, DType::f64);
  exempt.attributes().need_clip = false;
  Optimizer optimizer({clipped, exempt}, SGD{},
                      {.lr = 0.1, .clip = ClipByGlobalNorm{1}, .regularizer = L2Decay{2}});
  EXPECT_EQ(optimizer.step().grad_norm, 5);
  EXPECT_TRUE(near(clipped, {0.74, 0.72}));
  EXPECT_TRUE(near(exempt, {-0.4}));
}

TEST(Clip, NormsNeitherOverflowNorUnderflow) {
  for_each_instruction_set([] {
    for (const auto& [size, dtype] : {std::pair{1e20, DType::f32},
                                      {3e38, DType::f32},
                                      {1e200, DType::f64},
                                      {1.7e308, DType::f64}}) {
      const Variable p = with_gradient(Values(100, size), dtype);
      Optimizer({p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{1}}).step();
      EXPECT_TRUE(near(p, Values(100, 0.99))) << size;
    }
    for (const auto& [size, dtype] : {std::pair{1e-30, DType::f32},
                                      {0x1p-140, DType::f32},
                                      {1e-200, DType::f64},
                                      {0.0, DType::f32}}) {
      Optimizer optimizer({with_gradient(Values(100, size), dtype)}, SGD{},
                          {.clip = ClipByGlobalNorm{1}});
      EXPECT_NEAR(optimizer.step().grad_norm.value(), 10 * size, 1e-5 * size);
    }
  });
}

TEST(Optimizer, ANonFiniteGradientChangesNothing) {
  for (const double bad : {kInf, -kInf, kNaN}) {
    const Variable fine = with_gradient({1});
    Variable p = with_gradient({bad});
    p.attributes() = {.name = "fc.weight", .need_clip = false};
    EXPECT_ERROR(Optimizer({fine, p}, SGD{}, {.clip = ClipByGlobalNorm{1}}).step(), "'fc.weight'",
                 "nothing was changed");

    Optimizer skipping({fine, p}, Adam{},
                       {.lr = ExponentialDecay{0.1, 1, 0.5}, .on_non_finite = OnNonFinite::skip});
    EXPECT_FALSE(skipping.step().applied);
    EXPECT_TRUE(near(fine, {1}, 0));
    p.set_grad(tensor({1}));
    EXPECT_TRUE(skipping.step().applied);
    EXPECT_TRUE(near(p, {0.9}));
  }
}

Variables step_in_order(const std::vector<Tensor>& values, bool reversed) {
  Variables params;
  for (const Tensor& value : values) {
    params.push_back(parameter(value));
    params.back().set_grad(value);
  }
  Variables listed = params;
  if (reversed) std::reverse(listed.begin(), listed.end());
  Optimizer optimizer(listed, Adam{}, {.clip = ClipByGlobalNorm{1}, .regularizer = L2Decay{0.01}});
  optimizer.step();
  params.emplace_back(tensor({optimizer.step().grad_norm.value()}, DType::f64));
  return params;
}

TEST(Optimizer, SameBitsInAnyOrderAndOnAnyThreadCount) {
  std::vector<Tensor> values;
  values.reserve(60);
  for (int64_t i = 0; i < 60; ++i)
    values.push_back(Tensor::randn({i * i * 7}, i % 2 == 0 ? DType::f32 : DType::f64));
  expect_same_on_any_thread_count([&] { return step_in_order(values, num_threads() % 2 == 0); });
}

TEST(Optimizer, UpdatesEveryElementOfALargeTensor) {
  Variable p = parameter(Tensor::zeros({100003}));
  p.set_grad(iota({100003}));
  Optimizer optimizer({p}, Momentum{.momentum = 0.5}, {.lr = 2});
  optimizer.step();
  optimizer.step();
  EXPECT_TRUE(near(p, values_of(iota({100003}) * -5), 0));
}

TEST(Optimizer, RestoresTheDenormalMode) {
  Optimizer({with_gradient({1})}, Adam{}).step();
  EXPECT_EQ((tensor({0x1p-126}) / 4).item(), 0x1p-128);
}

TEST(Optimizer, RefusesBadOptionsAtConstruction) {
  const Variables params{param({1})};
  EXPECT_ERROR(Optimizer(params, SGD{}, {.lr = -1}), "-1", "not negative");
  EXPECT_ERROR(Optimizer(params, SGD{}, {.lr = kNaN}), "nan");
  EXPECT_ERROR(Optimizer(params, Adam{.beta2 = 1}), "Adam", "beta2 is 1", "[0, 1)");
  EXPECT_ERROR(Optimizer(params, Adam{.epsilon = -1}), "epsilon");
  EXPECT_ERROR(Optimizer(params, Momentum{.momentum = kNaN}), "momentum is nan");
  EXPECT_ERROR(Optimizer(params, SGD{}, {.clip = ClipByGlobalNorm{0}}), "max_norm is 0");
  EXPECT_ERROR(Optimizer(params, SGD{}, {.regularizer = L2Decay{-1}}), "coeff is -1");
}

TEST(Optimizer, RefusesWhatItCannotUpdate) {
  const Variable p = parameter(Tensor::ones({2, 2}), "p");
  EXPECT_ERROR(Optimizer({}, SGD{}), "empty");
  EXPECT_ERROR(Optimizer({p, Variable()}, SGD{}), "parameter 1", "undefined");
  EXPECT_ERROR(Optimizer({p * 2}, SGD{}), "the result of mul", "leaf");
  EXPECT_ERROR(Optimizer({param({1}, DType::f16)}, SGD{}), "f16");
  EXPECT_ERROR(Optimizer({p.value().transpose(0, 1)}, SGD{}), "not contiguous");
  EXPECT_ERROR(Optimizer({p, p.detach()}, SGD{}), "'p'", "share memory");
}

TEST(LearningRate, FollowsItsFormula) {
  EXPECT_DOUBLE_EQ(LearningRate(ExponentialDecay{2, 10, 0.25}).at(5), 1);
  EXPECT_DOUBLE_EQ(LearningRate(ExponentialDecay{2, 10, 0.25, true}).at(19), 0.5);
  EXPECT_DOUBLE_EQ(LearningRate(CosineAnnealing{5, 3, 1}).at(1), 4);
  EXPECT_DOUBLE_EQ(LearningRate(CosineAnnealing{5, 3, 1}).at(99), 1);
  EXPECT_ERROR(LearningRate(ExponentialDecay{1, 0, 0.5}), "decay_steps is 0");
  EXPECT_ERROR(LearningRate(CosineAnnealing{1, 10, 2}), "min_lr is 2");
}

TEST(LearningRate, ABadRateFromACallableChangesNothing) {
  const Variable p = with_gradient({1});
  Optimizer optimizer({p}, SGD{}, {.lr = [](int64_t n) { return 0.5 - static_cast<double>(n); }});
  optimizer.step();
  EXPECT_ERROR(optimizer.step(), "-0.5", "after 1 steps");
  EXPECT_TRUE(near(p, {0.5}));
}

TEST(Clip, ByValueAndByNormTreatEachGradientAlone) {
  const auto step = [](const Clip& clip) {
    Variables params{with_gradient({3, -4}), with_gradient({0.5}), with_gradient({9})};
    params[2].attributes().need_clip = false;
    Optimizer(params, SGD{}, {.lr = 1, .clip = clip}).step();
    return 1 - concat(params, 0);
  };
  EXPECT_TRUE(near(step(ClipByValue{-1, 2}), {2, -1, 0.5, 9}));
  EXPECT_TRUE(near(step(ClipByNorm{1}), {0.6, -0.8, 0.5, 9}));
}

TEST(Regularizer, AParametersOwnReplacesTheOptimizers) {
  Variables params;
  for (int i = 0; i < 4; ++i) {
    params.push_back(param({-2, 0, 2}));
    params.back().set_grad(tensor({1, 1, 9}));
  }
  set_regularizer(params[0], L1Decay{0.5});
  set_regularizer(params[1], L2Decay{0});
  set_regularizer(params[2], CustomRegularizer{[](const Variable& p, const Variable& g) {
                    g += p * p;
                    return g;
                  }});
  set_regularizer(params[3], L1Decay{0.5});
  set_regularizer(params[3], {});
  Optimizer(params, SGD{}, {.lr = 1, .clip = ClipByValue{-2, 2}, .regularizer = L2Decay{1}}).step();
  EXPECT_TRUE(near(concat(params, 0), {-2.5, -1, -0.5, -3, -1, 0, -7, -1, -4, -1, -1, -2}));
  EXPECT_TRUE(near(params[2].grad(), {1, 1, 9}));
}

TEST(Regularizer, OneThatFailsChangesNothing) {
  const Variable good = with_gradient({1});
  Variable bad = with_gradient({1});
  bad.attributes().name = "bad";
  Optimizer optimizer({good, bad}, Adam{}, {.lr = 0.1});
  const auto step_with = [&](const std::function<Variable()>& result) {
    set_regularizer(bad,
                    CustomRegularizer{[&](const Variable&, const Variable&) { return result(); }});
    optimizer.step();
  };
  EXPECT_ERROR(step_with([]() -> Variable { throw Error("mine"); }), "mine");
  EXPECT_ERROR(step_with([] { return Variable(); }), "'bad'", "undefined");
  EXPECT_ERROR(step_with([] { return tensor({1, 2}); }), "'bad'", "[1]", "[2]");
  EXPECT_ERROR(step_with([&] { return tensor({optimizer.step().lr}); }), "its own regularizer");
  step_with([] { return tensor({1}); });
  EXPECT_TRUE(near(concat({good, bad}, 0), {0.9, 0.9}));
}

TEST(Optimizer, RefusesBadStagesAndUnknownSlots) {
  const Variable p = param({1});
  EXPECT_ERROR(Optimizer({p}, Adagrad{.epsilon = -1}), "Adagrad", "epsilon is -1");
  EXPECT_ERROR(Optimizer({p}, Adagrad{.initial_accumulator = kNaN}), "initial_accumulator");
  EXPECT_ERROR(Optimizer({p}, SGD{}, {.clip = ClipByValue{1, 0}}), "ClipByValue", "1 and 0");
  EXPECT_ERROR(Optimizer({p}, SGD{}, {.clip = ClipByNorm{0}}), "ClipByNorm", "max_norm is 0");
  EXPECT_ERROR(Optimizer({column_rows(1, {0}, {1})}, SGD{}), "parameter 0 is sparse");
  EXPECT_ERROR(set_regularizer(p, L1Decay{-1}), "L1Decay", "-1");
  EXPECT_ERROR(set_regularizer(p, CustomRegularizer{}), "empty");
  Optimizer optimizer({p}, Adam{});
  EXPECT_ERROR(optimizer.slot(p, "velocity"), "'velocity'", "moment1, moment2]");
  EXPECT_ERROR(optimizer.slot(param({1}), "moment1"), "not one of its parameters");
}

TEST(Optimizer, AGradientMayLieOnAParametersMemory) {
  Variables params{param({1}), param({2})};
  params[0].set_grad(params[1].detach());
  params[1].set_grad(params[0].detach());
  Optimizer(params, SGD{}, {.lr = 0.1}).step();
  EXPECT_TRUE(near(concat(params, 0), {0.8, 1.9}));
  EXPECT_TRUE(near(concat({params[0].grad(), params[1].grad()}, 0), {2, 1}));
}

}  // namespace
}  // namespace reel::test
