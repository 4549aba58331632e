#include <cmath>
#include <numbers>

#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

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

TEST(Rules, KeepOnlyTheSlotsThatTheirOptionsNeed) {
  const Variable p = with_gradient({2});
  EXPECT_ERROR(Optimizer({p}, RMSProp{}).slot(p, "x"), "[mean_square]");
  EXPECT_ERROR(Optimizer({p}, RMSProp{.centered = true}).slot(p, "x"), "[mean_square, mean_grad]");
  EXPECT_ERROR(Optimizer({p}, Lamb{}).slot(p, "master"), "[moment1, moment2]");
  Optimizer optimizer({p}, RMSProp{.rho = 0.75, .epsilon = 0, .momentum = 0.5}, {.lr = 0.1});
  optimizer.step();
  EXPECT_TRUE(near(optimizer.slot(p, "momentum"), {0.2}));
  EXPECT_ERROR(optimizer.slot(p, "mean_grad"), "[mean_square, momentum]");
}

TEST(Rules, ExemptParametersFromTheirDecay) {
  const auto after_a_step = [](auto rule) {
    Variables p{with_gradient({2, 0}), with_gradient({2, 0})};
    p[1].attributes().name = "bias";
    rule.weight_decay = 0.75;
    rule.no_decay = [](const Variable& each) { return each.attributes().name == "bias"; };
    Optimizer(p, rule, {.lr = 0.1}).step();
    return concat(p, 0);
  };
  const double root = std::numbers::sqrt2;
  EXPECT_TRUE(near(after_a_step(AdamW{}), {0.825, 0.925, 0.9, 1}));
  const double lars = 0.1 * root / (2 + 0.75 * root);
  EXPECT_TRUE(near(after_a_step(LarsMomentum{.lars_coeff = 1}),
                   {1 - lars * 2.75, 1 - lars * 0.75, 0.8, 1}));
  const double lamb = 0.1 * root / std::hypot(1.75, 0.75);
  EXPECT_TRUE(near(after_a_step(Lamb{}), {1 - lamb * 1.75, 1 - lamb * 0.75, 1 - 0.1 * root, 1}));
}

TEST(Rules, TakeNormsThatNeitherOverflowNorUnderflow) {
  for (const auto& [size, dtype] : {std::pair{1e-35, DType::f32},
                                    {1e-13, DType::f32},
                                    {1e19, DType::f32},
                                    {1e37, DType::f32},
                                    {1e-300, DType::f64},
                                    {1e300, DType::f64}}) {
    Variable p = param({3 * size, 4 * size}, dtype);
    p.set_grad(tensor({4 * size, 3 * size}, dtype));
    Optimizer({p}, LarsMomentum{.lars_coeff = 1, .weight_decay = 0.5}, {.lr = 0.1}).step();
    EXPECT_TRUE(near(p, {(3 - 1.1 / 3) * size, (4 - 1.0 / 3) * size}));
  }
}

TEST(Rules, ThatTakeNormsChangeNothingForANonFiniteGradient) {
  for (const char* name : {"LarsMomentum", "Lamb"}) {
    Variables p{with_gradient({1}), with_gradient({1, kInf})};
    p[1].attributes().name = "bad";
    Optimizer clipping = rule_named(name).make(p, {.clip = ClipByValue{-1, 1}});
    EXPECT_ERROR(checked_step(clipping), "'bad'", "infinity");
    Optimizer optimizer = rule_named(name).make(p, {});
    EXPECT_ERROR(checked_step(optimizer), name, "'bad'", "nothing was changed");
    EXPECT_TRUE(near(concat(p, 0), {1, 1, 1}, 0));
    EXPECT_TRUE(near(optimizer.slot(p[0], name[2] == 'm' ? "moment1" : "velocity"), {0}, 0));
  }
}

TEST(RMSProp, StaysFiniteWhenCenteredOnASteadyGradient) {
  Variable p = parameter(Tensor::ones({200}));
  p.set_grad(iota({200}) * 1.37);
  Optimizer optimizer({p}, RMSProp{.rho = 0.6, .centered = true});
  for (int step = 0; step < 100; ++step) optimizer.step();
  EXPECT_TRUE(std::isfinite(sum(p).item()));
}

TEST(Rules, RefuseBadOptions) {
  const Variables p{param({1})};
  EXPECT_ERROR(Optimizer(p, LarsMomentum{.lars_coeff = -1}), "LarsMomentum", "lars_coeff is -1");
  EXPECT_ERROR(Optimizer(p, DecayedAdagrad{.decay = 1}), "DecayedAdagrad", "decay is 1");
  EXPECT_ERROR(Optimizer(p, Adadelta{.rho = -0.5}), "Adadelta", "rho is -0.5");
  EXPECT_ERROR(Optimizer(p, RMSProp{.momentum = 1}), "RMSProp", "momentum is 1");
  EXPECT_ERROR(Optimizer(p, AdamW{.weight_decay = kNaN}), "AdamW", "weight_decay is nan");
  EXPECT_ERROR(Optimizer(p, Adamax{.beta1 = 1}), "Adamax", "beta1 is 1");
  EXPECT_ERROR(Optimizer(p, Ftrl{.lr_power = 0.5}), "Ftrl", "lr_power is 0.5");
  EXPECT_ERROR(Optimizer(p, Ftrl{.l1 = kInf}), "Ftrl", "l1 is inf");
  EXPECT_ERROR(Optimizer(p, Lamb{.epsilon = -1}), "Lamb", "epsilon is -1");
}

// Puts what a user's rule can compute in its slots. A step takes no NaN, so 99 stands for it.
struct Sampler {
  static constexpr const char* name = "Sampler";
  static constexpr std::array slot_names{"signs", "bounds", "functions", "choice"};
  static double slot_start(int slot) { return slot == 3 ? 100 : 0; }

  template <class Number>
  void update(Number& p, const Number& given, Number* slots, const Step& step) const {
    const Number g = where(given == 99, kNaN, given);
    slots[0] = sign(g) * 10 + abs(g);
    slots[1] = maximum(g, 0.5) - minimum(-g, 1);
    slots[2] = log(exp(g)) + pow(sqrt(abs(g)), 4) + tanh(100 * g);
    slots[3] += where(g > 0 && !(g == 4), 1, 2) + where(g >= 4 || g == 0, 10, 20);
    for (int i = 0; i < 3; ++i) slots[i] = where(slots[i] < kInf, slots[i], 99);
    p += step.count;
    p *= 6;
    p -= step.lr;
    p /= 2;
  }
};

TEST(UsersRule, HasTheArithmeticOfOneNumber) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Variable p = with_gradient({-4, 0, 1, 4, 99}, dtype);
    Optimizer optimizer({p}, Sampler{}, {.lr = 2});
    optimizer.step();
    EXPECT_TRUE(near(p, Values(5, 5)));
    EXPECT_TRUE(near(optimizer.slot(p, "signs"), {-6, 0, 11, 14, 99}));
    EXPECT_TRUE(near(optimizer.slot(p, "bounds"), {-0.5, 0.5, 2, 8, 99}));
    EXPECT_TRUE(near(optimizer.slot(p, "functions"), {11, 0, 3, 21, 99}));
    EXPECT_TRUE(near(optimizer.slot(p, "choice"), {122, 112, 121, 112, 122}));
  }
}

}  // namespace
}  // namespace reel::test
