#include <thread>

#include <array>
#include <tuple>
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

TEST(Variable, AParameterIsPersistableAndAnyVariableHasAttributes) {
  const Attributes of_parameter = parameter(tensor({1}), "w").attributes();
  EXPECT_TRUE(of_parameter.is_parameter && of_parameter.persistable && of_parameter.trainable);
  for (Variable x : Variables{tensor({1}), exp(param({1})), column_rows(2, {0}, {1})}) {
    EXPECT_FALSE(x.attributes().is_parameter || x.attributes().persistable);
    Variable same = x;
    same.attributes().lr_scale = 2;
    same.set_property("key", 3);
    EXPECT_EQ(x.attributes().lr_scale, 2);
    EXPECT_EQ(*x.property<int>("key"), 3);
  }
}

TEST(Variable, APropertyIsDestroyedOnceWhenItIsReplacedOrItsVariableDies) {
  int destroyed = 0;
  const auto count = [&](const int* weight) { destroyed += *weight; };
  using Counted = std::unique_ptr<int, decltype(count)>;
  std::array weights{1, 10, 100};
  const Variable leaf = param({1});
  Variable x = leaf * 2;
  const Variable later = x * 2;
  EXPECT_EQ(x.property<Counted>("key"), nullptr);
  x.set_property("key", Counted(weights.data(), count));
  x.set_property("key", Counted(&weights[1], count));
  EXPECT_EQ(destroyed, 1);
  x *= 2;
  EXPECT_EQ(**x.property<Counted>("key"), 10);
  EXPECT_ERROR(x.property<double>("key"), "'key'", "unique_ptr", "double");
  EXPECT_TRUE(x.remove_property("key"));
  EXPECT_FALSE(x.remove_property("key"));
  x.set_property("key", Counted(&weights[2], count));
  EXPECT_EQ(destroyed, 11);
  x = {};  // A graph that used it is still there.
  EXPECT_EQ(destroyed, 111);
}

TEST(Variable, TheCastOfAParameterKeepsItsAttributesRegularizerAndProperties) {
  const auto note = std::make_shared<int>();
  Variable w = parameter(tensor({1}), "w");
  w.attributes() = {"w", true, true, true, false, true, false, 0.5, true};
  w.set_property("note", note);
  optim::set_regularizer(w, optim::L1Decay{0.25});
  Variable half = cast(w, DType::bf16);
  const Attributes& kept = half.attributes();
  EXPECT_EQ(std::tie(kept.name, kept.lr_scale), std::tuple("w", 0.5));
  EXPECT_TRUE(kept.is_parameter && kept.trainable && kept.persistable && kept.is_distributed);
  EXPECT_FALSE(kept.need_clip || kept.do_model_average);
  EXPECT_EQ(std::get<optim::L1Decay>(optim::regularizer_of(half)).coeff, 0.25);
  half.backward();
  EXPECT_TRUE(same_bits(w.grad(), tensor({1})));
  EXPECT_EQ(*half.property<std::shared_ptr<int>>("note"), note);
  w = half = {};
  EXPECT_EQ(note.use_count(), 1);
}

TEST(Variable, ACastSeesItsParametersPresentPropertiesAndKeepsNoOldOnes) {
  const auto note = std::make_shared<int>();
  Variable w = param({1});
  w.set_property("key", note);
  Variable half = cast(w, DType::f16);
  w.set_property("key", 1);
  EXPECT_EQ(note.use_count(), 1);
  EXPECT_EQ(*cast(half, DType::f64).property<int>("key"), 1);
  half.set_property("key", 2);
  EXPECT_EQ(*half.property<int>("key"), 2);
  EXPECT_EQ(*w.property<int>("key"), 1);
}

TEST(Variable, TheValueOfATemporaryOutlivesIt) {
  const Tensor& doubled = (tensor({1, 2}) * 2).value();
  const Variable next = tensor({5, 6}) * 2;
  EXPECT_TRUE(near(doubled, {2, 4}));
  EXPECT_EQ(next.rank(), 1);
  EXPECT_EQ(next.numel(), 2);
}

}  // namespace
}  // namespace reel::test
