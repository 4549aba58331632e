// With default options, no step leaves NaN or an infinity in a weight or a slot.

#include <cmath>

#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

Variable named_column(const Values& values, DType dtype = DType::f32) {
  return parameter(tensor(values, {std::ssize(values), 1}, dtype), "fc.weight");
}

// A refused step must leave all as a twin that never saw it has it.
void expect_refused(const NamedRule& rule, const Options& options, const Variable& bad) {
  const auto train = [&](bool meets_it) {
    const Tensor start = (iota(bad.shape(), bad.dtype()) + 1).value();
    Variables p{parameter(tensor({1}, {1, 1})), parameter(start, "fc.weight")};
    Optimizer optimizer = rule.make(p, options);
    const auto training = optimizer.training();
    for (int step = 0; step < 2; ++step) {
      p[0].set_grad(tensor({1}, {1, 1}));
      if (meets_it) {
        p[1].set_grad(bad);
        EXPECT_ERROR(checked_step(optimizer), "'fc.weight'", "nothing was changed");
      }
      p[1].set_grad(SelectedRows(2, ids({0}), Tensor::ones({1, bad.shape()[1]}, bad.dtype())));
      optimizer.step();
    }
    EXPECT_EQ(optimizer.applied_steps(), 2);
    return std::pair(values_of(p[0]), values_of(p[1]));
  };
  EXPECT_EQ(train(true), train(false)) << rule.name;
}

TEST(NonFinite, EveryRuleRefusesSuchAGradient) {
  for (const NamedRule& rule : all_rules()) {
    expect_refused(rule, {}, tensor({1, kNaN}, {2, 1}));
    expect_refused(rule, {}, tensor({1, 2, 3, 4, kNaN, 6}, {2, 3}));
    const Options sparse{.sparse =
                             rule.traits.refuses_lazy() ? SparseUpdate::exact : SparseUpdate::lazy};
    expect_refused(rule, sparse, column_rows(2, {1}, {-kInf}, DType::bf16));
    expect_refused(rule, {.sparse = sparse.sparse, .rounding = StochasticRounding{}},
                   SelectedRows(2, ids({1}), tensor({1, kInf, 3}, {1, 3}, DType::bf16)));
  }
  expect_refused(named("SGD", SGD{}), {.clip = ClipByValue{-1, 1}}, tensor({1, kInf}, {2, 1}));
  expect_refused(named("Momentum", Momentum{}), {.sparse = SparseUpdate::catch_up},
                 column_rows(2, {1}, {kNaN}));
}

TEST(NonFinite, IsFoundAtAnyPlace) {
  constexpr int64_t kSize = 71;  // Four streams of whole vectors, and a rest.
  for_each_instruction_set([] {
    Variable p = with_gradient(Values(kSize, 1));
    Optimizer optimizer({p}, Adam{});
    optimizer.step();
    for (int64_t place = 0; place < kSize; ++place) {
      Values gradient(kSize, 1);
      gradient[place] = place % 2 == 0 ? kNaN : -1e25;
      p.set_grad(tensor(gradient));
      EXPECT_ERROR(checked_step(optimizer), "nothing was changed");
    }
  });
}

TEST(NonFinite, AFiniteGradientWhoseSquareOverflowsIsRefused) {
  for (const NamedRule& rule : {named("Adam", Adam{}), named("Adagrad", Adagrad{}),
                                named("RMSProp", RMSProp{}), named("Ftrl", Ftrl{})}) {
    expect_refused(rule, {}, tensor({1, 1e25}, {2, 1}));
    expect_refused(rule, {}, column_rows(2, {1}, {1e200}, DType::f64));
    expect_refused(rule, {.sparse = SparseUpdate::lazy}, column_rows(2, {1}, {1e25}));
  }
}

TEST(NonFinite, SoIsOneThatOverflowsTheSlotsOfARowOrOfATensor) {
  for (const char* name : {"RowwiseAdagrad", "Adam8bit", "ScheduleFreeAdamW", "Adafactor",
                           "TensorRuleByUser", "SOAP"}) {
    expect_refused(rule_named(name), {}, tensor({1, 2, 3, 4, 1e25, 6}, {2, 3}));
    expect_refused(rule_named(name), {}, SelectedRows(2, ids({1}), tensor({1, 1e25, 3}, {1, 3})));
  }
  // Codes have the range of f32.
  expect_refused(rule_named("Adam8bit"), {}, tensor({1, 2, 1e25, 4}, {2, 2}, DType::f64));
}

TEST(NonFinite, MergedRowsAreCheckedAlsoAfterAWrite) {
  const NamedRule adam = named("Adam", Adam{});
  for (const double bad : {kNaN, -kInf, -1e25}) {
    expect_refused(adam, {}, column_rows(2, {1, 1}, {1, bad}));
    Variable p = named_column({1, 2});
    Optimizer optimizer({p}, Adam{});
    sum(embedding(p, ids({1, 1}), {.sparse = true})).backward();
    optimizer.step();
    p.grad().selected_rows().values().fill(bad);
    EXPECT_ERROR(checked_step(optimizer), "'fc.weight'");
  }
}

TEST(NonFinite, AnUpdateThatOverflowsTheWeightIsRefused) {
  const NamedRule sgd = named("SGD", SGD{});
  expect_refused(sgd, {.lr = 4}, tensor({1, 1e38}, {2, 1}));
  expect_refused(sgd, {.lr = 1e30}, tensor({1, 1e9}, {2, 1}));
  expect_refused(sgd, {.lr = 2}, tensor({1, 40000}, {2, 1}, DType::f16));
  expect_refused(sgd, {.lr = 1.004}, tensor({1, 0x1.FEp127}, {2, 1}, DType::bf16));
  expect_refused(sgd, {.lr = 1.001, .rounding = StochasticRounding{}},
                 tensor({1, 0x1.FEp127}, {2, 1}, DType::bf16));
}

TEST(NonFinite, LargeValuesAreAppliedUntilAModestStepWouldOverflowThem) {
  Variable p = named_column({0});
  Optimizer optimizer({p}, Momentum{.momentum = 0.75}, {.lr = 1});
  const auto train = [&] {
    for (const double gradient : {0.0, 0x1.8p126, 0.0, 0.0, 0.0}) {
      p.set_grad(tensor({gradient}, {1, 1}));
      optimizer.step();
    }
    optimizer.applied_steps();
  };
  EXPECT_ERROR(train(), "Momentum", "'fc.weight'", "though its gradient is finite");
  EXPECT_TRUE(near(p, {-0x1.8p126 * (1 + 0.75 + 0.5625)}));
}

TEST(NonFinite, AnOverflowIsSkippedOnRequestAndAMaskMayStay) {
  Variable p = named_column({1, -kInf});
  Optimizer optimizer({p}, Adam{}, {.lr = 0.5, .on_non_finite = OnNonFinite::skip});
  p.set_grad(tensor({1e25, 0}, {2, 1}));
  EXPECT_FALSE(optimizer.step().applied);
  p.set_grad(tensor({1, 0}, {2, 1}));
  EXPECT_TRUE(optimizer.step().applied);
  EXPECT_TRUE(near(p, {0.5, -kInf}));
}

TEST(NonFinite, WhatAUsersFunctionMakesIsRefusedToo) {
  const CustomRegularizer root{[](const Variable& /*p*/, const Variable& g) { return sqrt(g); }};
  expect_refused(named("SGD", SGD{}), {.regularizer = root}, tensor({1, -1}, {2, 1}));
}

TEST(NonFinite, AStepInsideBackwardRefusesThemToo) {
  const Variable p = named_column({1});
  Optimizer optimizer({p}, Adam{}, {.lr = 0.5});
  const StepInBackward inside(optimizer);
  for (const double slope : {kNaN, 1e25}) EXPECT_ERROR(sum(p * slope).backward(), "'fc.weight'");
  sum(p).backward();
  EXPECT_TRUE(near(p, {0.5}));
}

}  // namespace
}  // namespace reel::test
