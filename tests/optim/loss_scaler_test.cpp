#include <cmath>

#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

TEST(LossScaler, SavesGradientsThatAHalfWouldLose) {
  const Variable p = param({1}, DType::f16);
  Optimizer optimizer({p}, SGD{}, {.lr = 0x1p28});
  LossScaler().minimize(optimizer, cast(p, DType::f32) * 0x1p-30);
  EXPECT_TRUE(near(p, {0.75}, 0));
  EXPECT_FALSE(p.grad().defined());
}

TEST(LossScaler, UnscalesBeforeEveryOtherStage) {
  const auto square = [](const Variable&, const Variable& g) { return g * g; };
  const auto step = [](const Clip& clip) {
    const Variable p = param({1, 1});
    Optimizer optimizer({p}, SGD{}, {.lr = 1, .clip = clip, .regularizer = L2Decay{1}});
    EXPECT_EQ(LossScaler().minimize(optimizer, sum(p * tensor({3, 4}))).grad_norm, 5);
    return -p;
  };
  EXPECT_TRUE(near(step(ClipByGlobalNorm{10}), {3, 4}));
  EXPECT_TRUE(near(step(ClipByNorm{1}), {0.6, 0.8}));
  EXPECT_TRUE(near(step(ClipByValue{0, 3.5}), {3, 3.5}));
  EXPECT_TRUE(near(step(CustomClip{square}), {9, 16}));
}

TEST(LossScaler, HalvesOnABadStepAndDoublesAfterEnoughGoodOnes) {
  const Variable p = param({1});
  Optimizer optimizer({p}, SGD{}, {.lr = 0.1});
  LossScaler scaler({.initial_scale = 2, .growth_interval = 2});
  Values factors;
  for (const double slope : {1.0, kInf, kNaN, 1.0, 1.0, 1.0, 1.0}) {
    EXPECT_EQ(scaler.minimize(optimizer, p * slope).applied, slope == 1);
    factors.push_back(scaler.factor());
  }
  EXPECT_EQ(factors, (Values{2, 1, 1, 1, 2, 2, 4}));
  EXPECT_TRUE(near(p, {0.5}));
  EXPECT_ERROR(LossScaler({.initial_scale = 0.5}), "initial_scale is 0.5");
  EXPECT_ERROR(LossScaler({.growth_interval = 0}), "growth_interval is 0");
}

TEST(LossScaler, ServesSeveralOptimizersWithOneScale) {
  const Variables p{param({1}), param({1})};
  Optimizer first({p[0]}, SGD{}, {.lr = 0.1});
  Optimizer second({p[1]}, SGD{}, {.lr = 0.1});
  LossScaler scaler({.initial_scale = 8, .growth_interval = 1});
  scaler.scale(p[0] + p[1]).backward();
  scaler.step(first);
  scaler.step(second);
  EXPECT_TRUE(near(concat(p, 0), {0.9, 0.9}));
  EXPECT_EQ(scaler.factor(), 16);
}

TEST(LossScaler, EveryReaderSeesTheTrueSize) {
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
    LossScaler scaler({.initial_scale = 1024});
    Variable p = param({1}, dtype);
    Values seen;
    p.register_hook([&](const Variable& grad) { seen.push_back(grad.item()); });
    p.register_reduce_hook([&](Variable& leaf) { seen.push_back(leaf.grad().item()); });
    const hooks::Statistics statistics;
    Variable hidden = p * 2;
    hidden.retain_grad();
    hidden.register_hook(statistics);
    const Variable loss = scaler.scale(hidden * 0.25);
    EXPECT_EQ(loss.item(), 512);
    EXPECT_TRUE(same_bits(grad(loss, p, {.retain_graph = true}), tensor({0.5}, dtype)));
    loss.backward();
    EXPECT_EQ(seen, (Values{0.5, 0.5, 0.5}));
    EXPECT_EQ(statistics.last().max, 0.25);
    const DType shown = dtype == DType::f16 ? DType::f32 : dtype;
    EXPECT_TRUE(same_bits(hidden.grad(), tensor({0.25}, shown)));
    EXPECT_TRUE(same_bits(p.grad(), tensor({0.5}, shown)));
  }
}

TEST(LossScaler, EveryWriterWorksAtTheTrueSize) {
  const auto step_after = [](const std::function<void(Variable&)>& change) {
    Variable p = param({1});
    Optimizer optimizer({p}, SGD{}, {.lr = 1});
    LossScaler scaler;
    scaler.scale(p * 0.5).backward();
    EXPECT_TRUE(scaler.unscale(optimizer));
    change(p);
    EXPECT_TRUE(scaler.step(optimizer).applied);
    return 1 - p.item();
  };
  EXPECT_EQ(step_after([](Variable& p) { clip_gradients({p}, ClipByGlobalNorm{1}); }), 0.5);
  EXPECT_EQ(step_after([](Variable& p) { clip_gradients({p}, ClipByValue{0, 0.25}); }), 0.25);
  EXPECT_EQ(step_after([](Variable& p) { regularize_gradients({p}, L2Decay{2}); }), 2.5);
  EXPECT_EQ(step_after([](Variable& p) { p.set_grad(tensor({3})); }), 3);
  EXPECT_EQ(step_after([](Variable& p) { sum(p).backward(); }), 1.5);
  EXPECT_EQ(step_after([](Variable& p) { LossScaler({.initial_scale = 8}).scale(p).backward(); }),
            1.5);
}

TEST(LossScaler, AnyUseOfTheScaledLossGivesTheLossesOwnGradient) {
  LossScaler scaler;
  const Variable p = param({3});
  Optimizer optimizer({p}, SGD{}, {.lr = 1});
  EXPECT_TRUE(near(optimizer.compute_gradients(scaler.scale(p) / 4 + 2 * p)[0].grad, {2.25}, 0));
  const Variable slope = grad(scaler.scale(p * p * p), p, {.create_graph = true});
  EXPECT_TRUE(near(grad(scaler.scale(slope), p), {18}, 0));
  optimizer.minimize(scaler.scale(p));
  const StepInBackward inside(optimizer);
  scaler.scale(p).backward();
  EXPECT_TRUE(near(p, {1}, 0));

  const Variable table = parameter(Tensor::ones({2, 1}));
  scaler.scale(sum(embedding(table, ids({1, 1}), {.sparse = true}))).backward();
  EXPECT_TRUE(has_rows(table.grad(), {1}, {2}));
}

// Its backward is a pass of its own, into a weight that the outer one does not know.
struct TimesHiddenWeight {
  static constexpr const char* name = "times_hidden_weight";
  Variable weight;

  Tensor forward(const Tensor& x) const { return (x * weight.detach()).value(); }
  static void save(SaveContext& tape) { tape.save_input(0); }
  void backward(BackwardContext& pass) const {
    const EnableGrad recording;
    reel::backward({pass.input_value(0) * weight}, {pass.grad()});
  }
};

TEST(LossScaler, APassInsideAnOpCarriesTheScale) {
  const Variable weight = param({2});
  LossScaler().scale(run_op(TimesHiddenWeight{weight}, param({3}))).backward();
  EXPECT_TRUE(near(weight.grad(), {3}, 0));
}

TEST(LossScaler, HooksAndClipsKeepWhatAHalfWouldLose) {
  const Variable p = param({1}, DType::f16);
  Optimizer optimizer({p}, SGD{}, {.lr = 0x1p28});
  LossScaler scaler;
  Variable hidden = p * 1;
  hidden.register_hook(hooks::scale(0.5));
  hidden.register_hook(hooks::error_clip(0, 0x1p-30));
  scaler.scale(cast(hidden, DType::f32) * 0x1p-28).backward();
  EXPECT_EQ(clip_gradients({p}, ClipByNorm{0x1p-31}), 0x1p-30);
  scaler.step(optimizer);
  EXPECT_TRUE(near(p, {0.875}, 0));
}

TEST(LossScaler, NothingHidesAnOverflow) {
  const auto is_skipped = [](const GradientHook& hook,
                             const std::function<void(Variable&, Optimizer&)>& change) {
    Variable p = param({1}, DType::f16);
    if (hook) p.register_hook(hook);
    Optimizer optimizer({p}, SGD{});
    LossScaler scaler;
    scaler.scale(p * 4).backward();
    if (change) change(p, optimizer);
    return !scaler.step(optimizer).applied && scaler.factor() == 32768 && p.item() == 1;
  };
  for (const GradientHook& hook :
       {hooks::error_clip(-1, 1), hooks::zero_non_finite(), hooks::require_finite("p")})
    EXPECT_TRUE(is_skipped(hook, {}));
  for (const Clip& clip : {Clip(ClipByGlobalNorm{1}), Clip(ClipByValue{-1, 1})})
    EXPECT_TRUE(is_skipped({}, [&](Variable& p, Optimizer&) { clip_gradients({p}, clip); }));
  EXPECT_TRUE(is_skipped({}, [](Variable& p, Optimizer&) { p.set_grad(clamp(p.grad(), -1, 1)); }));
  EXPECT_TRUE(is_skipped({}, [](Variable& p, Optimizer& optimizer) {
    EXPECT_FALSE(LossScaler().unscale(optimizer));
    p.grad().value().fill(1);
  }));
}

TEST(LossScaler, AnOverflowCostsOneStepWhereGradientsAreZeroedAndNotCleared) {
  Variable p = param({1}, DType::f16);
  Optimizer optimizer({p}, SGD{});
  LossScaler scaler;
  for (const bool fits : {false, true}) {
    scaler.scale(p).backward();
    EXPECT_EQ(scaler.step(optimizer).applied, fits);
    p.set_grad(tensor({0}, DType::f16));
  }
}

TEST(LossScaler, FallsBelowOneForGradientsThatAHalfCannotHold) {
  const Variable w = parameter(Tensor::zeros({1, 1}, DType::f16));
  const Variable fine = param({1});
  Optimizer optimizer({w}, SGD{}, {.lr = 1e-5});
  Optimizer other({fine}, SGD{});
  LossScaler scaler({.initial_scale = 4});
  for (int step = 0; step < 5; ++step) {
    scaler.minimize(other, sum(fine));
    scaler.minimize(optimizer, sum(linear(Tensor::full({1000, 1}, 100, DType::f16), w)));
  }
  EXPECT_EQ(scaler.factor(), 0.5);
  EXPECT_EQ(optimizer.applied_steps(), 2);
  EXPECT_TRUE(near(w, {-2}, 1e-3));
}

TEST(LossScaler, ThrowsWhenNoScaleHelps) {
  const Variable p = parameter(tensor({1}), "p");
  Optimizer optimizer({p}, SGD{});
  LossScaler scaler;
  for (int step = 0; step < 30; ++step) EXPECT_FALSE(scaler.minimize(optimizer, p * kNaN).applied);
  EXPECT_ERROR(scaler.minimize(optimizer, p * kNaN), "31 steps in a row", "'p'");
}

TEST(LossScale, KeepsASmallF16GradientThatAProgramChanges) {
  const std::vector<std::function<void(Variable&)>> halvings{
      [](Variable& w) { w.grad() *= 0.5; }, [](Variable& w) { w.set_grad(w.grad() * 0.5); }};
  for (const auto& halve : halvings) {
    Variable w = param({0}, DType::f16);
    optim::Optimizer optimizer({w}, optim::SGD{}, {.lr = 1e6});
    optim::LossScaler scaler;
    scaler.scale(sum(cast(w, DType::f32) * 1e-8)).backward();
    scaler.unscale(optimizer);
    halve(w);
    scaler.step(optimizer);
    EXPECT_TRUE(near(w, {-0.005}, 2e-3));
  }
}

}  // namespace
}  // namespace reel::test
