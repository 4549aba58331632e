// The ways to keep less state: a sum for each row, moments in bytes, and no master copy.

#include <cmath>

#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

double bytes_of_state(const std::function<Optimizer()>& make) {
  const size_t before = memory_stats().in_use_bytes;
  const Optimizer optimizer = make();
  return static_cast<double>(memory_stats().in_use_bytes - before);
}

TEST(RowwiseAdagrad, DividesEachRowByTheRootOfItsMeanSquares) {
  for_each_instruction_set([] {
    Variable table = parameter(Tensor::zeros({3, 2}));
    Optimizer optimizer({table}, RowwiseAdagrad{.epsilon = 1, .initial_accumulator = 11},
                        {.lr = 7});
    table.set_grad(tensor({1, 7, 0, 0, 5, -5}, {3, 2}));
    optimizer.step();
    EXPECT_TRUE(near(table, {-1, -7, 0, 0, -5, 5}));
    table.set_grad(SelectedRows(3, ids({2, 2}), tensor({4, 8, 4, 0}, {2, 2})));
    optimizer.step();
    EXPECT_TRUE(near(table, {-1, -7, 0, 0, -5 - 56 / 11.0, 5 - 56 / 11.0}, 0, 2e-6));
    EXPECT_TRUE(near(optimizer.slot(table, "moment"), {36, 11, 100}));
  });
}

TEST(RowRules, AreThePlainRulesWhereARowIsOneNumber) {
  for (const auto& [own, plain] :
       {std::pair(named("", RowwiseAdagrad{}), named("", Adagrad{.epsilon = 1e-8})),
        std::pair(named("", Adam8bit{}), named("", AdamW{.weight_decay = 0}))}) {
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{5, 1}}) {
      const auto trained = [&](const NamedRule& rule) {
        Variable p = parameter(Generator(1).randn(shape));
        Optimizer optimizer = rule.make({p}, {.lr = 0.1});
        for (int step = 0; step < 3; ++step) optimizer.minimize(sum(p * p));
        return p;
      };
      EXPECT_TRUE(same_bits(trained(own), trained(plain)));
    }
  }
}

TEST(RowRules, TakeRowsThatAreLongerThanASpan) {
  for (const DType dtype : {DType::f64, DType::bf16}) {
    for (const char* name : {"RowwiseAdagrad", "Adam8bit"}) {
      const Variable p = parameter(Tensor::zeros({2, 30'001}, dtype));
      Optimizer optimizer = rule_named(name).make({p}, {.lr = 0.5});
      optimizer.minimize(sum(embedding(p, ids({1}), {.sparse = true})));
      Values expected(p.numel());
      std::fill(expected.begin() + 30'001, expected.end(), -0.5);
      EXPECT_TRUE(near(p, expected)) << name;
    }
  }
}

TEST(RowRules, RefuseATransposedParameter) {
  Variable w = iota({2, 3}).transpose(0, 1);
  w.set_stop_gradient(false);
  EXPECT_ERROR(Optimizer({w}, RowwiseAdagrad{}), "RowwiseAdagrad", "transposed");
  EXPECT_ERROR(Optimizer({w}, Adam8bit{}), "Adam8bit", "transposed");
}

TEST(Adam8bit, KeepsAboutAQuarterOfTheState) {
  SKIP_ON_A_GPU();
  const Variable p = parameter(Tensor::zeros({512, 512}));
  EXPECT_NEAR(bytes_of_state([&] { return Optimizer({p}, Adam8bit{}); }) /
                  bytes_of_state([&] { return Optimizer({p}, Adam{}); }),
              0.25 * 33 / 32, 0.01);
}

// The gradients of one block are up to a thousand times apart.
TEST(Adam8bit, StaysNearAdam) {
  Generator generator(1);
  Variables params{parameter(Tensor::zeros({8, 45})), parameter(Tensor::zeros({8, 45}))};
  Optimizer optimizer({params[0]}, Adam8bit{});
  optimizer.add_group({params[1]}, Adam{});
  const Variable scales = exp(Variable(generator.rand({8, 45})) * -7);
  for (int step = 0; step < 100; ++step) {
    const Variable gradient = scales * (1 + Variable(generator.randn({8, 45})));
    for (Variable& p : params) p.set_grad(gradient);
    optimizer.step();
  }
  EXPECT_LT(norm(params[0] - params[1]).item(), 0.15 * norm(params[1]).item());
  EXPECT_NEAR(mean(params[0]).item() / mean(params[1]).item(), 1, 0.03);
}

// It shrinks by a hundredth in a step, and codes are up to an eighth apart. Were it to stick, the
// last step would be a seventh of Adam's.
TEST(Adam8bit, ItsSecondMomentDecaysWhenGradientsShrink) {
  const auto last_step = [](const NamedRule& rule) {
    Variable p = parameter(Tensor::zeros({8, 45}));
    Optimizer optimizer = rule.make({p}, {.lr = 1});
    const Variable sizes = 1 + Variable(Generator(1).rand({8, 45}));
    for (int step = 0; step < 450; ++step) {
      p.value().fill(0);
      p.set_grad(step < 50 ? sizes : sizes / 100);
      optimizer.step();
    }
    return mean(p).item();
  };
  EXPECT_NEAR(
      last_step(named("", Adam8bit{.beta2 = 0.99})) / last_step(named("", Adam{.beta2 = 0.99})), 1,
      0.2);
}

TEST(Adam8bit, ATinyGradientBesideAHugeOneTakesNoLongStep) {
  Variable p = parameter(Tensor::zeros({1, 4}));
  Optimizer optimizer({p}, Adam8bit{.epsilon = 0}, {.lr = 1});
  for (int step = 0; step < 20; ++step) {
    p.value().fill(0);
    p.set_grad(step < 5 ? tensor({1e8, 1e3, 1, 1e-20}, {1, 4}) : Tensor::zeros({1, 4}));
    optimizer.step();
    EXPECT_LT(max(abs(p)).item(), 1.5) << step;
  }
}

// Each step is 1 / 64 of the gap between two bf16, so an element makes 4 of 256 steps on average,
// with a variance of about 4.
TEST(StochasticRounding, LetsTinyUpdatesAddUp) {
  constexpr double kGap = 0x1p-7;
  for (const double start : {1.5, -1.5}) {
    Variable p = parameter(Tensor::full({2048}, start, DType::bf16));
    p.set_grad(Tensor::ones({2048}, DType::bf16));
    Optimizer optimizer({p}, SGD{}, {.lr = kGap / 64, .rounding = StochasticRounding{}});
    for (int step = 0; step < 256; ++step) optimizer.step();
    const Variable gaps = (start - cast(p, DType::f32)) / kGap;
    EXPECT_NEAR(mean(gaps).item(), 4, 0.2);
    EXPECT_NEAR(mean(pow(gaps - 4, 2)).item(), 4, 0.6);
  }
}

TEST(StochasticRounding, KeepsExactValuesAndMasksAndUsesNoGenerator) {
  const Variable p = param({1, -0.0, 3, -kInf}, DType::bf16);
  Optimizer optimizer({p}, SGD{}, {.lr = 1, .rounding = StochasticRounding{}});
  seed(1);
  for (int step = 0; step < 20; ++step)
    optimizer.apply_gradients({{p, tensor({0, 0, 1, 0}, DType::bf16)}});
  EXPECT_TRUE(near(p, {1, 0, -17, -kInf}, 0));
  const Tensor next = Tensor::rand({4});
  seed(1);
  EXPECT_TRUE(same_bits(next, Tensor::rand({4})));
}

TEST(StochasticRounding, KeepsNoMasterOfBf16AndStillOneOfF16) {
  const Variable brain = parameter(Tensor::ones({1 << 16}, DType::bf16));
  const Variable half = param({1}, DType::f16);
  const auto make = [&] {
    return Optimizer({brain, half}, SGD{}, {.rounding = StochasticRounding{}});
  };
  EXPECT_TRUE(near(make().slot(half, "master"), {1}));
  EXPECT_ERROR(make().slot(brain, "master"), "no slot 'master'");
  EXPECT_LT(bytes_of_state(make), 1 << 16);
}

}  // namespace
}  // namespace reel::test
