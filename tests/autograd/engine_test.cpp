#include <reel/autograd/internal/plan.h>

#include <cmath>
#include <thread>

#include "support/support.h"

namespace reel::test {
namespace {

TEST(Backward, SumsOverEveryPath) {
  const Variable x = param({1});
  const Variable y = param({3});
  (x / (x + y)).backward();
  EXPECT_TRUE(near(x.grad(), {0.1875}));
  EXPECT_TRUE(near(y.grad(), {-0.0625}));
}

TEST(Backward, SumsOverABroadcastBatch) {
  const Variable w = parameter(tensor({1, 1}, {1, 2}));
  sum(matmul(w, tensor({1, 2, 3, 4}, {2, 2, 1}))).backward();
  EXPECT_TRUE(near(w.grad(), {4, 6}));
}

TEST(Backward, AccumulatesUntilCleared) {
  Variable x = param({1, 2});
  EXPECT_FALSE(x.grad().defined());
  sum(x * 2).backward();
  const Variable first = x.grad();
  sum(x * 3).backward();
  EXPECT_TRUE(near(x.grad(), {5, 5}));
  EXPECT_TRUE(near(first, {2, 2}));
  x.clear_grad();
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, NeverAddsIntoABufferThatAnotherGradientShares) {
  const Variable a = param({1, 1});
  const Variable b = param({1, 1});
  const Tensor seed = tensor({1, 2});
  const Variable early = a * 10;
  backward({early + (a + b) + reshape(b, {2})}, {seed});
  EXPECT_TRUE(near(a.grad(), {11, 22}));
  EXPECT_TRUE(near(b.grad(), {2, 4}));
  EXPECT_TRUE(near(seed, {1, 2}));
}

TEST(Backward, StoresSeparateContiguousGradients) {
  const Variable a = param({1, 1});
  const Variable b = param({1, 1});
  sum(a + b).backward();
  a.grad().value().slice(0, 0, 1).fill(9);
  EXPECT_TRUE(near(a.grad(), {9, 1}));
  EXPECT_TRUE(near(b.grad(), {1, 1}));
}

TEST(Backward, TakesSeveralRootsThatFeedOrRepeatEachOther) {
  const Variable x = param({2});
  const Variable y = x * x;
  backward({y, y * 3, y, x}, {tensor({1}), {}, tensor({10}), tensor({100})});
  EXPECT_TRUE(near(x.grad(), {4 * 14 + 100}));
}

TEST(Backward, RefusesBadRootsAndSeeds) {
  const Variable x = param({1, 2});
  EXPECT_ERROR((x * 2).backward(), "backward", "[2]", "one element");
  EXPECT_ERROR(sum(x.detach()).backward(), "backward", "stop_gradient");
  EXPECT_ERROR(Variable().backward(), "undefined");
  EXPECT_ERROR(backward({}), "no root");
  EXPECT_ERROR(backward({x}, {tensor({1})}), "seed", "[1]", "[2]");
  EXPECT_ERROR(backward({x}, {tensor({1, 2}, DType::f64)}), "seed", "f64", "f32");
  EXPECT_ERROR(backward({x, x}, {tensor({1, 2})}), "1 seeds for 2 roots");
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, RefusesAFreedGraphBeforeAnyLeafChanges) {
  const Variable x = param({0});
  const Variable fresh = param({1});
  const Variable y = exp(x);
  y.backward({.retain_graph = true});
  y.backward();
  EXPECT_ERROR((y + fresh).backward(), "exp", "retain_graph");
  EXPECT_FALSE(fresh.grad().defined());
  EXPECT_TRUE(near(x.grad(), {2}));
}

TEST(Backward, RefusesASavedValueThatHasChanged) {
  const Variable w = parameter(tensor({1, 2}), "w");
  const Variable late = param({1});
  const Variable loss = sum(w * w) + late;
  w.detach().value().slice(0, 0, 1).fill(5);
  EXPECT_ERROR(loss.backward(), "mul", "'w'", "version");
  EXPECT_FALSE(late.grad().defined());

  const Variable y = tanh(late);
  y.value().fill(0);
  EXPECT_ERROR(y.backward(), "tanh", "output");
}

TEST(Backward, IgnoresChangesToValuesThatItDoesNotNeed) {
  const Variable w = param({1});
  const Variable loss = w * tensor({3}) + w;
  w.value().fill(5);
  loss.backward();
  EXPECT_TRUE(near(w.grad(), {4}));
}

TEST(Backward, FreesSavedValuesAsItGoes) {
  SKIP_ON_A_GPU();
  constexpr int64_t kCount = 1 << 16;
  Variable x = parameter(Tensor::ones({kCount}));
  const size_t before = memory_stats().in_use_bytes;
  const Variable loss = sum(tanh(tanh(tanh(x + 1) + 1)));
  EXPECT_EQ(memory_stats().in_use_bytes - before, 3 * kCount * sizeof(float));
  x.register_hook([&](const Variable&) {
    EXPECT_EQ(memory_stats().in_use_bytes - before, kCount * sizeof(float));
  });
  loss.backward();
  x.clear_grad();
  EXPECT_EQ(memory_stats().in_use_bytes, before);
}

TEST(Backward, HandlesAVeryDeepGraph) {
  SKIP_ON_A_GPU();
  const Variable x = param({1}, DType::f64);
  const auto build = [&] {
    Variable y = x;
    for (int i = 0; i < 200000; ++i) y = y + 1e-6 * y;
    return y;
  };
  build();  // Dropped without a pass.
  build().backward();
  EXPECT_TRUE(near(x.grad(), {1.2214026}));
}

TEST(Backward, RunsOpsInReverseOrderOfRecording) {
  const Variable x = param({1});
  std::vector<int> order;
  Variables branches;
  for (int i = 0; i < 6; ++i) {
    branches.push_back(x * 2);
    branches.back().register_hook([&order, i](const Variable&) { order.push_back(i); });
  }
  (branches[2] + branches[5] + branches[0] + branches[4] + branches[1] + branches[3]).backward();
  EXPECT_EQ(order, (std::vector{5, 4, 3, 2, 1, 0}));
}

TEST(Backward, FollowsAGraphThatSeveralThreadsBuilt) {
  const Variable x = param({1});
  Variable y = x * 2 * 2 * 2;
  for (int i = 0; i < 3; ++i) std::thread([&] { y = y + y * x; }).join();
  y.backward();
  EXPECT_TRUE(near(x.grad(), {160}));  // 8 x (1 + x)^3
}

TEST(Backward, LetsThreadsShareLeaves) {
  Variable w = parameter(Tensor::ones({64}));
  std::atomic<int> reductions = 0;
  w.register_reduce_hook([&](Variable&) { ++reductions; });
  const Variable plain = param({1});
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      for (int pass = 0; pass < 100; ++pass) sum(w * w * plain).backward();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(near(w.grad(), Values(64, 1600), 0));
  EXPECT_EQ(reductions, 800);
}

TEST(Grad, ReturnsGradientsAndStoresNothing) {
  Variable x = param({2});
  x.register_reduce_hook([](Variable&) { ADD_FAILURE() << "grad ran a reduce hook"; });
  x.register_hook([](const Variable& g) { return g + 1; });
  const Variable y = x * x;
  const Variables gradients = grad({y * 3}, {x, y, x});
  EXPECT_TRUE(near(gradients[0], {13}));
  EXPECT_TRUE(near(gradients[1], {3}));
  EXPECT_TRUE(near(gradients[2], {13}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, RunsOnlyTheOpsBetweenOutputsAndInputs) {
  const Variable x = param({2});
  const Variable other = param({0});
  Variable side = exp(other);
  side.backward();  // Frees it, so running it again would throw.
  side.register_hook([](const Variable&) { ADD_FAILURE() << "this hook is not on the path"; });
  EXPECT_TRUE(near(grad({x * side}, {x})[0], {1}));
}

TEST(Grad, CutsPathsAndReportsUnusedInputs) {
  const Variable x = param({2});
  const Variable unused = parameter(tensor({1}), "unused");
  const Variable y = x * x;
  const Variable z = y * x;
  EXPECT_TRUE(near(grad({z}, {x}, {.retain_graph = true, .no_grad_vars = {y}})[0], {4}));
  EXPECT_ERROR(grad({z}, {x, unused}), "'unused'", "allow_unused");
  const Variables gradients = grad({z}, {x, unused}, {.allow_unused = true});
  EXPECT_TRUE(near(gradients[0], {12}));
  EXPECT_FALSE(gradients[1].defined());
}

TEST(Grad, DoesNotWalkTheHistoryBehindItsInputs) {
  Variable q = param({1}, DType::f64);
  for (int step = 0; step < 100; ++step)
    q = q - 0.01 * grad({q * q}, {q}, {.create_graph = true})[0];
  EXPECT_TRUE(near(q, {std::pow(0.98, 100)}));

  const Variable square = q * q;
  detail::Plan plan(Accumulator::eager);
  plan.add_root(detail::Access::vertex(square));
  plan.discover(detail::Access::vertex(q).trace_id);
  EXPECT_EQ(plan.size(), 2);
}

TEST(CreateGraph, DifferentiatesToAnyOrder) {
  Variable x = param({2}, DType::f64);
  Variable y = x * x * x * x;
  for (const double expected : {32, 48, 48, 24}) {
    y = grad({y}, {x}, {.create_graph = true})[0];
    EXPECT_TRUE(near(y, {expected}));
  }
  (x * x * x).backward({.create_graph = true});
  const Variable first = x.grad();
  x.clear_grad();
  first.backward();
  EXPECT_TRUE(near(x.grad(), {12}));
}

TEST(Backward, SumsRepeatedIndicesAndSkipsConstantParts) {
  const Variable y = param({5});
  sum(index_select(y, 0, ids({0, 0}))).backward();
  EXPECT_TRUE(near(y.grad(), {2}));
  const Variable b = param({1, 1});
  matmul(concat({tensor({1, 1}), b}, 0), tensor({10, 20, 30, 40})).backward();
  EXPECT_TRUE(near(b.grad(), {30, 40}));
}

TEST(Backward, SumsHalfPrecisionInF32AndRoundsOnce) {
  for (const Accumulator accumulator : {Accumulator::eager, Accumulator::sorted}) {
    const Variable x = param({1, 1}, DType::bf16);
    Variables parts;
    for (int i = 0; i < 512; ++i)
      parts.push_back(i % 2 == 0 ? slice(x, 0, 0, 1) : index_select(x, 0, ids({0})));
    sum(cast(concat(parts, 0), DType::f32)).backward({.accumulator = accumulator});
    EXPECT_TRUE(same_bits(x.grad(), tensor({512, 0}, DType::bf16)));
  }
}

TEST(Grad, TakesSingleVariablesAndSaysWhatWasForgotten) {
  Variable x = tensor({2});
  EXPECT_ERROR(grad(x * param({1}), x), "an input", "set_stop_gradient(false)");
  x.set_stop_gradient(false);
  EXPECT_ERROR(grad(grad(x * x * x, x), x), "the root", "create_graph");
  EXPECT_TRUE(near(grad(grad(x * x * x, x, {.create_graph = true}), x), {12}));
  Variable frozen = param({1});
  frozen.attributes().trainable = false;
  EXPECT_ERROR(grad(x * frozen, frozen), "an input", "It is frozen");
}

}  // namespace
}  // namespace reel::test
