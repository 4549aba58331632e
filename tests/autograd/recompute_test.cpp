#include "support/support.h"

namespace reel::test {
namespace {

Variable noisy_layer(const Variable& x, const Variable& w) {
  return tanh(x * w * Tensor::rand(x.shape())) + Tensor::randn(x.shape());
}

TEST(Recompute, ReplaysRandomNumbersAndLeavesTheirStreamAsItWas) {
  const auto run = [](bool forgets) -> Variables {
    seed(5);
    Generator own(7);
    const Variable w = param({1, 2, 3});
    const auto layer = [&](const Variable& x) { return noisy_layer(x * own.rand({3}), w); };
    Variable y = w;
    for (int i = 0; i < 3; ++i) y = forgets ? recompute(layer, y) : layer(y);
    const Tensor between = Tensor::rand({2});
    sum(y).backward();
    return {y, w.grad(), between, Tensor::rand({2}), own.rand({2})};
  };
  const Variables kept = run(false);
  const Variables recomputed = run(true);
  for (size_t i = 0; i < kept.size(); ++i) EXPECT_TRUE(same_bits(recomputed[i], kept[i])) << i;
}

TEST(Recompute, FiresEachHookOnceForAParameterInSeveralSegments) {
  Variable w = param({2});
  Values seen;
  w.register_hook([&](const Variable& grad) { seen.push_back(grad.item()); });
  w.register_reduce_hook([&](Variable& leaf) { seen.push_back(-leaf.grad().item()); });
  const auto layer = [&](const Variable& x) {
    Variable y = x * w;
    y.register_hook([&](const Variable&) { seen.push_back(0); });
    return y;
  };
  // The first input needs no gradient, and the last use is outside any segment.
  (recompute(layer, recompute(layer, tensor({1}))) * w).backward();
  EXPECT_EQ(seen, (Values{0, 0, 12, -12}));
}

TEST(Recompute, KeepsOnlyItsInputsAndRunsAgainOnceAPass) {
  SKIP_ON_A_GPU();
  constexpr int64_t kCount = 1 << 16;
  const Variable x = parameter(Tensor::ones({kCount}));
  int runs = 0;
  const auto deep = [&](Variable y) {
    ++runs;
    for (int i = 0; i < 10; ++i) y = tanh(y);
    return y;
  };
  const size_t before = memory_stats().in_use_bytes;
  const Variable loss = sum(recompute(deep, recompute(deep, x)));
  EXPECT_EQ(memory_stats().in_use_bytes - before, kCount * sizeof(float));
  reset_peak_memory();
  loss.backward({.retain_graph = true});
  EXPECT_LT(memory_stats().peak_bytes - before, 15 * kCount * sizeof(float));
  EXPECT_EQ(runs, 4);
  loss.backward();
  EXPECT_EQ(runs, 6);
  EXPECT_EQ(memory_stats().in_use_bytes - before, kCount * sizeof(float));  // The gradient.
  EXPECT_ERROR(loss.backward(), "retain_graph");
}

TEST(Recompute, NestsReturnsAnyTypeAndDifferentiatesToAnyOrder) {
  const auto function = [](const Variables& x) {
    seed(1);
    const auto inner = [](const Variable& a) { return tanh(a * Tensor::rand({2}, DType::f64)); };
    const auto outer = [inner](const Variable& a, const Variable& b) {
      const Variable product = exp(recompute(inner, a * b)) * Tensor::rand({2}, DType::f64);
      Variable written = product * 1;
      slice(written, 0, 0, 1) *= slice(b, 0, 1, 2);
      return std::pair(product, written);
    };
    const auto [first, second] = recompute(outer, x[0], x[1]);
    return first * second;
  };
  const Variables inputs{param({0.3, -1}, DType::f64), param({2, 0.5}, DType::f64)};
  EXPECT_EQ(gradcheck(function, inputs, {.order = 3}).failure, "");
}

TEST(Recompute, RefusesATensorThatHasChangedBeforeAnyLeafDoes) {
  const Variable early = param({1});
  const Variable late = param({1});
  const Tensor offset = tensor({1});
  const Variable loss = recompute([&] { return tanh(early + offset); }) + late;
  offset.fill(2);
  EXPECT_ERROR(loss.backward(), "recompute", "version");
  EXPECT_FALSE(late.grad().defined());
}

TEST(Recompute, RefusesAFunctionThatDoesSomethingElseTheSecondTime) {
  const Variable x = param({1});
  int runs = 0;
  EXPECT_ERROR(recompute([&] { return runs++ == 0 ? exp(x) : tanh(x); }).backward(), "exp", "tanh");
  EXPECT_ERROR(recompute([&] { return runs++ == 2 ? exp(x) : exp(exp(x)); }).backward(), "1 ops",
               "2");
}

TEST(Recompute, IsAPlainCallInsideNoGrad) {
  const NoGrad no_grad;
  EXPECT_TRUE(recompute(&noisy_layer, param({1}), param({1})).stop_gradient());
}

TEST(Recompute, WatchesIdsLabelsAndSparseInputsToo) {
  const Variable table = parameter(iota({3, 2}));
  const Tensor picks = tensor({0}, DType::i32);
  const Variable rows = SelectedRows(3, ids({1, 1}), iota({2, 2}));
  const std::vector<std::function<Variable()>> functions{
      [&] { return embedding(table, picks); }, [&] { return index_select(table, 1, picks); },
      [&] { return embedding_bag(table, ids({1}), picks); },
      [&] { return cross_entropy(slice(table, 0, 0, 1), picks); },
      [&] { return sum(rows) * table; }};
  for (const auto& function : functions) {
    const Variable loss = sum(recompute([&] { return tanh(function()); }));
    picks.mark_changed();
    rows.selected_rows().values().mark_changed();
    EXPECT_ERROR(loss.backward(), "recompute", "version");
  }
}

TEST(Recompute, GivesTheFunctionItsVeryInputsAndHooksThemOnce) {
  const Variable x = param({1});
  Variable hidden = x * 3;
  hidden.set_property("factor", 2.0);
  const auto function = [](Variable input) {
    input.retain_grad();
    input.register_hook(hooks::reverse());
    Variable total = Tensor::zeros({1});
    total += *input.property<double>("factor") * input * input;
    return total;
  };
  recompute(function, hidden).backward();
  EXPECT_TRUE(near(hidden.grad(), {-12}));
  EXPECT_TRUE(near(x.grad(), {-36}));
}

TEST(Recompute, AStopThatIsSetOrUndoneAfterTheForwardActsAsItWouldWithoutIt) {
  Variable frozen_later = param({2});
  Variable thawed_later = param({3});
  const Variable x = param({5});
  thawed_later.attributes().trainable = false;
  const Variable y = recompute([&] { return pow(frozen_later, 2) * pow(thawed_later, 2) * x; });
  frozen_later.set_stop_gradient(true);
  thawed_later.attributes().trainable = true;
  y.backward();
  EXPECT_TRUE(near(x.grad(), {36}));
  EXPECT_FALSE(frozen_later.grad().defined() || thawed_later.grad().defined());
}

TEST(Recompute, HoldsNoMoreWhileItRunsThanAPlainCallWould) {
  SKIP_ON_A_GPU();
  constexpr int64_t kCount = 1 << 16;
  const Variable x = parameter(Tensor::ones({kCount}));
  const auto function = [](Variable y) {
    for (int i = 0; i < 30; ++i) y = y / 2 + 1;
    return tanh(y);
  };
  const size_t before = memory_stats().in_use_bytes;
  reset_peak_memory();
  sum(recompute(function, x)).backward();
  EXPECT_LE(memory_stats().peak_bytes - before, 4 * kCount * sizeof(float));
}

TEST(Recompute, RefusesACaptureThatWasReBoundOrChanged) {
  const Variable x = param({0.5, -1, 2});
  Variable mask;
  Tensor picked;
  double factor = 0;
  const std::vector<std::pair<std::function<Variable()>, std::function<void()>>> cases{
      {[&] { return tanh(x * mask); }, [&] { mask = tensor({0, 1, 1}); }},
      {[&] { return tanh(x + mask); }, [&] { mask = tensor({0, 1, 1}); }},
      {[&] { return tanh(x * factor); }, [&] { factor = 3; }},
      {[&] { return tanh(x * picked.to(DType::f32)); }, [&] { picked.fill(2); }}};
  for (const auto& [function, change] : cases) {
    mask = tensor({1, 0, 1});
    picked = ids({1, 0, 1});
    factor = 2;
    const Variable loss = sum(recompute(function));
    change();
    EXPECT_ERROR(loss.backward(), "recompute", "other values", "by value");
    EXPECT_FALSE(x.grad().defined());
  }
}

TEST(Recompute, RefusesACaptureThatWasReBoundToItsTranspose) {
  Variable mask = tensor({1, 1, 0, 1}, {2, 2});
  const Variable w = parameter(Tensor::ones({2, 2}));
  const Variable loss = sum(recompute([&] { return w * mask; }));
  mask = transpose(mask, 0, 1);
  EXPECT_ERROR(loss.backward(), "recompute", "other values");
}

TEST(Recompute, TakesEqualValuesFromAnotherTensor) {
  const Variable x = param({0, 0});
  Variable table;
  const auto function = [&] {
    if (!table.defined()) table = tensor({2, 3});
    return tanh(x * table);
  };
  sum(recompute(function)).backward();
  EXPECT_TRUE(near(x.grad(), {2, 3}));
}

TEST(Recompute, LeaksNothingWhenItsInputIsWrittenTo) {
  const Variable w = param({1, 2});
  const auto token = std::make_shared<int>();
  const auto function = [token, w](const Variable& x) { return tanh(x * w); };
  const std::vector<std::function<void(Variable&)>> writes{
      [&](Variable& h) { h += recompute(function, h); },
      [&](Variable& h) { h += recompute([function, h] { return function(h); }); },
      [&](Variable& h) { slice(h, 0, 0, 2) *= recompute(function, slice(h, 0, 0, 2)); },
      [&](Variable& h) { h += recompute([&, token](const Variable&) { return exp(w); }, h); }};
  for (const auto& write : writes) {
    {
      Variable h = w * 2;
      write(h);
      EXPECT_ERROR(sum(h).backward(), "recompute", "version");
    }
    EXPECT_EQ(token.use_count(), 2);
  }
}

}  // namespace
}  // namespace reel::test
