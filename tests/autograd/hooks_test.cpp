#include <memory>
#include <stdexcept>

#include "support/support.h"

namespace reel::test {
namespace {

using Log = std::vector<std::string>;

std::string entry(const char* name, const Variable& value) {
  return name + std::to_string(static_cast<int>(value.item()));
}

TEST(Hooks, RunInTheOrderOfTheContract) {
  Variable w = param({1});
  w.set_grad(tensor({100}));
  Log log;
  w.register_reduce_hook([&](Variable& leaf) {
    log.push_back(entry("reduce ", leaf.grad()));
    at_end_of_pass([&] { log.emplace_back("end"); });
  });
  w.register_hook([&](const Variable& g) {
    log.push_back(entry("first ", g));
    return g * 2;
  });
  w.register_hook([&](const Variable& g) { log.push_back(entry("second ", g)); });
  Variable early = param({1});
  early.register_reduce_hook([&](Variable&) { log.emplace_back("other leaf"); });
  const Variable other = early * 1;
  (other + w * 2 + w * 3).backward();
  EXPECT_EQ(log, (Log{"first 5", "second 10", "reduce 110", "other leaf", "end"}));
}

TEST(Hooks, AReduceHookRunsAsSoonAsItsLeafIsComplete) {
  Variable hidden = param({1}) * 2;
  Variable last = param({1});
  Log log;
  hidden.register_hook([&](const Variable&) { log.emplace_back("hidden"); });
  last.register_reduce_hook([&](Variable&) { log.emplace_back("last"); });
  (hidden * last).backward();
  EXPECT_EQ(log, (Log{"last", "hidden"}));
}

TEST(Hooks, AnInteriorVariableUsedTwiceSeesOneSum) {
  const Variable x = param({1});
  Variable y = 2 * x;
  Log log;
  y.register_hook([&](const Variable& g) { log.push_back(entry("", g)); });
  const Variable loss = 2 * y + 3 * y;
  y = {};
  loss.backward();
  EXPECT_EQ(log, Log{"5"});
  EXPECT_TRUE(near(x.grad(), {10}));
}

TEST(Hooks, ARetainedGradientIsWhatTheLastHookReturned) {
  const Variable x = param({1});
  Variable y = 3 * x;
  y.retain_grad();
  y.register_hook([](const Variable& g) { return g + 1; });
  y.register_hook([](const Variable& g) { return 2 * g; });
  y.backward();
  EXPECT_TRUE(near(y.grad(), {4}));
  EXPECT_TRUE(near(x.grad(), {12}));
}

TEST(Hooks, WhatAHookKeepsOrReturnsIsNeverModified) {
  const Variable x = param({1});
  Variable y = x * 5;
  Variable z = y * 7;
  Variable seen;
  Variable replacement = tensor({2});
  z.register_hook([&](const Variable& g) { seen = g; });
  y.register_hook([&](const Variable&) { return replacement; });
  z.backward({.retain_graph = true});
  z.backward();
  EXPECT_TRUE(near(seen, {1}));
  EXPECT_TRUE(near(replacement, {2}));
  EXPECT_TRUE(near(x.grad(), {20}));
}

TEST(Hooks, LastUntilRemoved) {
  Variable w = param({1});
  const auto calls = std::make_shared<int>(0);
  HookHandle handle = w.register_hook([calls](const Variable&) { ++*calls; });
  w.backward();
  w.backward();
  EXPECT_TRUE(handle.remove());
  EXPECT_EQ(calls.use_count(), 1);
  EXPECT_FALSE(handle.remove());
  w.backward();
  EXPECT_EQ(*calls, 2);

  handle = w.register_reduce_hook([calls](Variable&) {});
  w = {};
  EXPECT_EQ(calls.use_count(), 1);
  EXPECT_FALSE(handle.remove());
  EXPECT_FALSE(HookHandle().remove());
}

TEST(Hooks, MayAddAndRemoveHooksWhileRunning) {
  Variable w = param({1});
  Log log;
  HookHandle first;
  HookHandle second;
  first = w.register_hook([&, name = std::string(40, 'a')](const Variable&) {
    first.remove();
    second.remove();
    w.register_hook([&](const Variable&) { log.emplace_back("added"); });
    log.push_back(name.substr(0, 1));
  });
  second = w.register_hook([&](const Variable&) { log.emplace_back("removed"); });
  w.backward();
  w.backward();
  EXPECT_EQ(log, (Log{"a", "added"}));
}

TEST(Hooks, MayRunANestedBackward) {
  const Variable w = param({3});
  Variable y = w * 2;
  y.register_hook([&](const Variable&) {
    EXPECT_FALSE(is_recording());
    const EnableGrad recording;
    (w * w).backward();
  });
  (y * w).backward();
  EXPECT_TRUE(near(w.grad(), {12 + 6}));
}

TEST(Hooks, MayDropTheRoot) {
  const Variable w = param({3});
  Variable loss = w * w * w;
  loss.register_hook([&](const Variable&) { loss = {}; });
  loss.backward();
  EXPECT_TRUE(near(w.grad(), {27}));
}

TEST(Hooks, AreRecordedUnderCreateGraph) {
  Variable x = param({2});
  Variable y = x * x;
  HookHandle handle = y.register_hook([&](const Variable& g) { return g * x; });
  const Variable first = grad({y}, {x}, {.create_graph = true})[0];  // 2 x^2
  handle.remove();
  EXPECT_TRUE(near(grad({first}, {x})[0], {8}));
}

TEST(Hooks, AThrowingHookLeavesEachLeafWholeAndTheNextPassWorks) {
  Variable w = param({1});
  w.set_grad(tensor({100}));
  HookHandle handle = w.register_hook([](const Variable&) {
    at_end_of_pass([] { ADD_FAILURE() << "the pass did not end"; });
    throw std::logic_error("mine");
  });
  EXPECT_THROW((w * 2 + w).backward(), std::logic_error);
  EXPECT_TRUE(near(w.grad(), {100}));
  EXPECT_TRUE(is_recording());
  handle.remove();
  (w * 2 + w).backward();
  EXPECT_TRUE(near(w.grad(), {103}));
}

TEST(Hooks, ChangingASavedValueMidPassIsNoticed) {
  const Variable x = param({2});
  Variable y = x * x;
  y.register_hook([&](const Variable&) { x.value().fill(0); });
  EXPECT_ERROR(y.backward(), "mul", "version");
}

TEST(Hooks, RefuseMisuse) {
  Variable w = parameter(tensor({1}), "fc.bias");
  const auto nothing = [](const Variable&) {};
  EXPECT_ERROR(w.detach().register_hook(nothing), "register_hook", "stop_gradient");
  EXPECT_ERROR(w.detach().register_reduce_hook(nothing), "stop_gradient");
  EXPECT_ERROR(exp(w).register_reduce_hook(nothing), "the result of exp", "not a leaf");
  EXPECT_ERROR(w.register_hook(GradientHook()), "empty");
  EXPECT_ERROR(at_end_of_pass([] {}), "no backward pass");
  for (const Tensor& wrong : {tensor({1, 2}), tensor({1}, DType::f64)}) {
    HookHandle handle = w.register_hook([&](const Variable&) { return wrong; });
    EXPECT_ERROR(w.backward(), "a hook", "'fc.bias'", "f32 [1]");
    handle.remove();
  }
}

TEST(Hooks, MayBeMoveOnlyButNotEmpty) {
  Variable x = param({1});
  x.register_hook(
      [factor = std::make_unique<int>(2)](const Variable& grad) { return grad * *factor; });
  x.register_reduce_hook([factor = std::make_unique<int>(3)](Variable& leaf) {
    leaf.set_grad(leaf.grad() * *factor);
  });
  EXPECT_ERROR(x.register_hook(std::function<void(const Variable&)>()), "empty");
  x.backward();
  EXPECT_TRUE(near(x.grad(), {6}));
}

}  // namespace
}  // namespace reel::test
