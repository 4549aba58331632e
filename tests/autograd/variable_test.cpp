#include <thread>

#include "support/support.h"

namespace reel::test {
namespace {

static_assert(sizeof(Variable) == sizeof(void*) && sizeof(Tensor) == sizeof(void*));

TEST(Variable, InfersStopGradient) {
  const Variable constant = tensor({1});
  const Variable w = param({1});
  EXPECT_TRUE((constant * constant).stop_gradient());
  EXPECT_FALSE((constant * w).stop_gradient());
  EXPECT_FALSE((constant * w).is_leaf());
  EXPECT_TRUE(w.detach().stop_gradient());
  EXPECT_EQ(w.detach().value().raw_data(), w.value().raw_data());
}

TEST(Variable, AStopSetAfterTheForwardWins) {
  const Variable x = param({2});
  Variable frozen = param({5});
  Variable y = x * x;
  const Variable loss = y * x + frozen;
  y.set_stop_gradient(true);
  frozen.set_stop_gradient(true);
  loss.backward();
  EXPECT_TRUE(near(x.grad(), {4}));
  EXPECT_FALSE(frozen.grad().defined());
}

TEST(Variable, AnUntrainableParameterGetsNoGradient) {
  Variable frozen = param({2});
  const Variable w = param({3});
  const Variable loss = frozen * w;
  frozen.attributes().trainable = false;
  loss.backward();
  EXPECT_TRUE(frozen.stop_gradient());
  EXPECT_FALSE(frozen.grad().defined());
  EXPECT_TRUE(near(w.grad(), {2}));
}

TEST(Variable, NoGradIsScopedAndPerThread) {
  const Variable w = param({1});
  {
    const NoGrad no_grad;
    EXPECT_TRUE((w * 2).stop_gradient());
    std::thread([&] { EXPECT_FALSE((w * 2).stop_gradient()); }).join();
    {
      const EnableGrad recording;
      EXPECT_FALSE((w * 2).stop_gradient());
    }
    EXPECT_FALSE(is_recording());
  }
  EXPECT_FALSE((w * 2).stop_gradient());
}

TEST(Variable, ParametersHaveTheirOwnMemoryUnlessItIsBorrowed) {
  const Tensor initial = tensor({1});
  const Variable w = parameter(initial, "w");
  EXPECT_NE(w.value().raw_data(), initial.raw_data());
  EXPECT_EQ(w.attributes().name, "w");
  EXPECT_TRUE(w.attributes().is_parameter && w.attributes().persistable);
  float memory = 1;
  EXPECT_EQ(parameter(Tensor::borrow(&memory, {})).value().raw_data(), &memory);
  EXPECT_TRUE(parameter(iota({2, 3}).transpose(0, 1)).value().is_contiguous());
}

TEST(Variable, SetGradIsNeverWrittenThrough) {
  Variable w = param({1, 1});
  const Tensor given = tensor({1, 2});
  w.set_grad(given);
  sum(w).backward();
  EXPECT_TRUE(near(w.grad(), {2, 3}));
  EXPECT_TRUE(near(given, {1, 2}));
  EXPECT_ERROR(w.set_grad(tensor({1})), "set_grad", "[1]", "[2]");
  EXPECT_TRUE(near(w.grad(), {2, 3}));
}

TEST(Variable, ARetainedGradientThatLeadsBackToItsNodeIsFreed) {
  const size_t before = memory_stats().in_use_bytes;
  {
    Variable x = parameter(Tensor::ones({4096}));
    Variable y = tanh(x);
    y.retain_grad();
    sum(y * y).backward({.create_graph = true});
    EXPECT_FALSE(y.grad().stop_gradient());
    x.clear_grad();
  }
  EXPECT_EQ(memory_stats().in_use_bytes, before);
}

TEST(Variable, RefusesMisuse) {
  EXPECT_ERROR(Variable().shape(), "undefined");
  EXPECT_FALSE(Variable(Tensor()).defined());
  EXPECT_ERROR(parameter(tensor({1}, DType::i64)), "parameter", "i64");
  EXPECT_ERROR(Variable(tensor({1}, DType::u8)).set_stop_gradient(false), "u8");
  EXPECT_ERROR(Variable(tensor({1})).retain_grad(), "retain_grad", "stop_gradient");
}

}  // namespace
}  // namespace reel::test
