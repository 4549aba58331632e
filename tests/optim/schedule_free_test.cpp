// The two sets of weights, and what keeps one from being taken for the other.

#include <cmath>

#include "support/rules.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace optim;

// Under a constant gradient, z goes down by the rate in each step. After n steps from 1, x is the
// mean of those, and y is halfway between the two.
constexpr double kEachStep = 0x1p-10;
double evaluated_after(int steps) { return 1 - kEachStep * (steps + 1) / 2; }
double trained_after(int steps) { return (evaluated_after(steps) + 1 - kEachStep * steps) / 2; }

Optimizer halfway_optimizer(const Variables& params) {
  return {params, ScheduleFreeAdamW{.beta1 = 0.5}, {.lr = kEachStep}};
}

void step_in_scope(Optimizer& optimizer, int steps) {
  const auto training = optimizer.training();
  for (int step = 0; step < steps; ++step) optimizer.minimize(sum(optimizer.parameters()[0]));
}

class ScheduleFree : public WithFiles {
 protected:
  Variable p = parameter(tensor({1}), "p");
  Optimizer optimizer = halfway_optimizer({p});
};

TEST_F(ScheduleFree, HoldsTheAverageExceptInsideTheOutermostScope) {
  {
    const auto training = optimizer.training();
    step_in_scope(optimizer, 5);
    EXPECT_TRUE(near(p, {trained_after(5)}));
  }
  EXPECT_TRUE(near(p, {evaluated_after(5)}));
  step_in_scope(optimizer, 4);
  EXPECT_TRUE(near(p, {evaluated_after(9)}));
}

TEST_F(ScheduleFree, AnExceptionEndsTheScope) {
  const auto train = [&] {
    const auto training = optimizer.training();
    step_in_scope(optimizer, 5);
    throw Error("stop");
  };
  EXPECT_ERROR(train(), "stop");
  EXPECT_TRUE(near(p, {evaluated_after(5)}));
}

TEST_F(ScheduleFree, EveryKindOfStepIsRefusedOutsideTheScope) {
  EXPECT_ERROR(optimizer.minimize(sum(p)), "'p'", "optimizer.training()");
  step_in_scope(optimizer, 3);
  EXPECT_ERROR(optimizer.apply_gradients({{p, tensor({1})}}), "optimizer.training()");
  EXPECT_ERROR(LossScaler().minimize(optimizer, sum(p)), "optimizer.training()");
  const StepInBackward inside(optimizer);
  EXPECT_ERROR(sum(p).backward(), "optimizer.training()");
  EXPECT_TRUE(near(p, {evaluated_after(3)}));
}

TEST_F(ScheduleFree, AGradientAtTheEvaluationWeightsIsRefused) {
  step_in_scope(optimizer, 3);
  sum(p).backward();
  EXPECT_ERROR(step_in_scope(optimizer, 1), "'p'", "gradient", "outside");
  EXPECT_TRUE(near(p, {evaluated_after(3)}));
  optimizer.clear_grad();
  step_in_scope(optimizer, 1);
  EXPECT_TRUE(near(p, {evaluated_after(4)}));
}

TEST_F(ScheduleFree, SoIsOneAfterASaveOrALoad) {
  const std::string path = folder() + "/run";
  step_in_scope(optimizer, 3);
  io::Checkpoint checkpoint;
  checkpoint.add("p", p).add("optimizer", optimizer).save(path);
  sum(p).backward();
  EXPECT_ERROR(step_in_scope(optimizer, 1), "'p'", "gradient", "outside");
  checkpoint.load(path);
  sum(p).backward();
  EXPECT_ERROR(step_in_scope(optimizer, 1), "'p'", "gradient", "outside");
}

TEST_F(ScheduleFree, AGradientMayWaitFromOneScopeToTheNextAndInACheckpoint) {
  const std::string path = folder() + "/run";
  step_in_scope(optimizer, 3);
  {
    const auto training = optimizer.training();
    sum(p).backward();
  }
  io::Checkpoint().add("p", p).add("optimizer", optimizer).save(path);
  const Variable loaded = parameter(tensor({7}), "p");
  Optimizer resumed = halfway_optimizer({loaded});
  io::Checkpoint().add("p", loaded).add("optimizer", resumed).load(path);
  for (Optimizer* each : {&optimizer, &resumed}) {
    const auto training = each->training();
    each->step();
    EXPECT_TRUE(near(each->parameters()[0], {trained_after(4)}));
  }
}

TEST_F(ScheduleFree, TrainingWeightsAreNeitherSavedNorEvaluated) {
  const std::string path = folder() + "/run";
  nn::Sequential model(nn::Linear(2, 2), nn::Tanh());
  Optimizer own = halfway_optimizer(model.parameters());
  const Tensor x = Tensor::ones({1, 2});
  const nn::StateDict before = model.state_dict();
  io::Checkpoint().add("model", model).save(path);
  {
    const auto training = own.training();
    own.minimize(sum(recompute([&](const Variable& input) { return model(input); }, x)));
    EXPECT_ERROR(io::Checkpoint().add("model", model).save(path), "schedule-free");
    EXPECT_ERROR(io::Checkpoint().add("model", model).load(path), "schedule-free");
    EXPECT_ERROR(io::Checkpoint().add("model", model.parameters()).save(path), "schedule-free");
    EXPECT_ERROR(io::Checkpoint().add("optimizer", own).save(path), "schedule-free");
    EXPECT_ERROR(model.state_dict(), "state_dict", "schedule-free");
    EXPECT_ERROR(nn::deep_copy(model), "deep_copy", "schedule-free");
    EXPECT_ERROR(model.load_state_dict(before), "schedule-free");
    {
      const NoGrad no_grad;
      EXPECT_ERROR(model(x), "NoGrad", "schedule-free");
      EXPECT_NO_THROW(nn::Linear(2, 2)(x));
    }
    model.eval();
    EXPECT_ERROR(model(x), "eval mode", "schedule-free");
  }
  EXPECT_NO_THROW(model(x));
  EXPECT_NO_THROW(io::Checkpoint().add("model", model).add("optimizer", own).save(path));
}

TEST_F(ScheduleFree, AFrozenPartMayRunInEvalModeUntilItIsTrained) {
  nn::Linear backbone(2, 2);
  backbone.freeze();
  backbone.eval();
  optimizer.add_parameters(backbone.parameters());
  const Tensor x = Tensor::ones({1, 2});
  const auto training = optimizer.training();
  optimizer.minimize(sum(backbone(x) * p));
  backbone.freeze(false);
  backbone.train();
  optimizer.minimize(sum(backbone(x) * p));
  backbone.eval();
  EXPECT_ERROR(backbone(x), "eval mode");
}

TEST_F(ScheduleFree, AMasterKeepsWhatBf16CannotHoldAcrossScopes) {
  const Variable half = param({1}, DType::bf16);
  Optimizer own = halfway_optimizer({half});
  const Autocast autocast(DType::bf16);
  for (int steps = 1; steps <= 20; ++steps) {
    step_in_scope(own, 1);
    EXPECT_TRUE(near(own.slot(half, "master"), {evaluated_after(steps)})) << steps;
  }
  EXPECT_TRUE(same_bits(half, tensor({evaluated_after(20)}, DType::bf16)));
}

TEST_F(ScheduleFree, AGroupMayJoinInsideTheScopeAndOtherRulesNeedNone) {
  const Variable late = param({1});
  const Variable plain = param({1});
  optimizer.add_group({plain}, SGD{}, {.lr = 0.25});
  optimizer.minimize(sum(plain));
  {
    const auto training = optimizer.training();
    optimizer.add_parameters({late});
    for (int step = 0; step < 3; ++step) optimizer.minimize(sum(late + plain));
  }
  EXPECT_TRUE(near(late, {evaluated_after(3)}));
  EXPECT_TRUE(near(plain, {0}));
}

TEST_F(ScheduleFree, TheScopeOfOneOptimizerIsNotAnothers) {
  Optimizer other = halfway_optimizer({p});
  {
    const auto training = optimizer.training();
    step_in_scope(optimizer, 3);
    EXPECT_ERROR(other.minimize(sum(p)), "optimizer.training()");
    EXPECT_ERROR(step_in_scope(other, 1), "'p'", "another optimizer");
    optimizer = halfway_optimizer({p});
    EXPECT_ERROR(optimizer.minimize(sum(p)), "optimizer.training()");
  }
  EXPECT_TRUE(near(p, {evaluated_after(3)}));
}

TEST_F(ScheduleFree, AScopeThatCannotBeginChangesNothing) {
  const Variable averaged = param({1});
  optimizer.add_parameters({averaged});
  step_in_scope(optimizer, 3);
  ExponentialMovingAverage average({averaged});
  average.update();
  {
    const auto applied = average.apply();
    EXPECT_ERROR(step_in_scope(optimizer, 1), "Optimizer::training", "average");
    EXPECT_TRUE(near(p, {evaluated_after(3)}));
  }
  step_in_scope(optimizer, 1);
  EXPECT_TRUE(near(p, {evaluated_after(4)}));
}

TEST_F(ScheduleFree, AScopeThatCannotEndLeavesTheWeightsGuarded) {
  const std::string path = folder() + "/run";
  ExponentialMovingAverage average({p});
  average.update();
  {
    std::unique_ptr<const Average::Applied> applied;
    const auto training = optimizer.training();
    step_in_scope(optimizer, 3);
    applied.reset(new Average::Applied(average.apply()));  // NOLINT(modernize-make-unique)
  }
  EXPECT_ERROR(io::Checkpoint().add("p", p).save(path), "begin and end another");
  step_in_scope(optimizer, 0);
  EXPECT_TRUE(near(p, {evaluated_after(3)}));
}

TEST_F(ScheduleFree, FollowsAModelThatIsConvertedInsideTheScope) {
  nn::Linear model(1, 1);
  model.weight().value().fill(1);
  Optimizer own = halfway_optimizer({model.weight()});
  {
    const auto training = own.training();
    step_in_scope(own, 3);
    model.to(DType::f64);
  }
  EXPECT_TRUE(near(model.weight(), {evaluated_after(3)}));
}

}  // namespace
}  // namespace reel::test
