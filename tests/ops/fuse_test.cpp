#include <cmath>
#include <thread>

#include "support/layouts.h"

namespace reel::test {
namespace {

using detail::Symbol;

constexpr auto kProductPlusOne = [](auto a, auto b) { return a * b + 1; };

TEST(Fuse, GivesItsResultsAsTheFormulaDoes) {
  const Variable a = param({1, 2});
  const Variable b = param({3});
  EXPECT_TRUE(near(fuse(kProductPlusOne)(a, b), {4, 7}));
  const auto [sum, product, is_less] =
      fuse([](auto x, auto y) { return std::tuple(x + y, y * y, x + 1 < y); })(a, b);
  EXPECT_TRUE(same_bits(sum, tensor({4, 5})));
  EXPECT_TRUE(same_bits(product, tensor({9})));
  EXPECT_TRUE(same_bits(is_less, tensor({1, 0}, DType::boolean)));
  const std::pair pair = fuse([](auto x) { return std::pair(x, -x); })(a);
  EXPECT_TRUE(near(pair.second, {-1, -2}));
  const std::array twice = fuse([](auto x) { return std::array{x, x}; })(a);
  twice[0] += 1;
  EXPECT_TRUE(near(twice[1], {1, 2}));
  EXPECT_TRUE(near(a, {1, 2}));
  EXPECT_TRUE(fuse([](auto x) { return std::vector<decltype(x)>(); })(a).empty());
}

TEST(Fuse, PassesOtherArgumentsAsTheyAre) {
  const auto power = fuse([](auto x, int times) {
    auto y = x;
    while (--times > 0) y = y * x;
    return y;
  });
  EXPECT_TRUE(near(power(tensor({2, 3}), 3), {8, 27}));
}

TEST(Fuse, IsOneOpEachWay) {
  const Variable a = param({1, 2});
  const auto inner = fuse(kProductPlusOne);
  const auto outer = fuse([&](auto x) { return tanh(inner(x, x)); });
  const Trace trace;
  backward({outer(a)}, {tensor({1, 1})});
  ASSERT_EQ(trace.records().size(), 2);
  EXPECT_EQ(trace.records()[0].type, "fuse");
  EXPECT_EQ(trace.records()[1].type, "fuse_grad");
  EXPECT_EQ(trace.records()[0].methods.size(), 1);
}

TEST(Fuse, TakesEachCapturedNumberAnew) {
  double scale = 2;
  int times = 1;
  const auto scaled = fuse([&](auto x) {
    for (int i = 0; i < times; ++i) x = x * scale;
    return x;
  });
  const Variable x = param({1});
  const Variable first = scaled(x);
  scale = 3;
  times = 2;
  EXPECT_TRUE(near(scaled(x), {9}));
  sum(first).backward();
  EXPECT_TRUE(near(x.grad(), {2}));
}

TEST(Fuse, GivesACapturedVariableItsGradient) {
  Variable w = param({3});
  const Tensor mask = tensor({1, 0}, DType::boolean);
  const auto scaled = fuse([&](auto x) { return where(mask, x * w, 0) + sum(w * w); });
  sum(scaled(tensor({5, 7}))).backward();
  EXPECT_TRUE(near(w.grad(), {5 + 2 * 6}));
  w = param({1});
  EXPECT_TRUE(near(scaled(tensor({5, 7})), {6, 1}));
}

TEST(Fuse, SumsTheGradientOfAnInputThatComesTwice) {
  const Variable x = param({3});
  sum(fuse([&](auto a, auto b) { return a * b * x; })(x, x)).backward();
  EXPECT_TRUE(near(x.grad(), {27}));
}

TEST(Fuse, GoesBackFromTheResultsThatAreUsed) {
  const Variable a = param({0, 4});
  const Variable b = param({3});
  const auto [root, square, constant] =
      fuse([](auto x, auto y) { return std::tuple(sqrt(x), y * y, x.detach()); })(a, b);
  EXPECT_TRUE(constant.stop_gradient());
  sum(square).backward();
  EXPECT_TRUE(near(b.grad(), {6}));
  EXPECT_FALSE(a.grad().defined());
}

TEST(Fuse, HonoursNoGradAroundAndInsideIt) {
  const Variable x = param({3});
  const auto half_tracked = fuse([](auto a) {
    auto constant = a;
    {
      const NoGrad no_grad;
      constant = a * a;
    }
    return a * constant;
  });
  sum(half_tracked(x)).backward();
  EXPECT_TRUE(near(x.grad(), {9}));
  const NoGrad no_grad;
  EXPECT_TRUE(half_tracked(x).stop_gradient());
}

TEST(Fuse, CutsAnInputIntoChunks) {
  const auto formula = [](const auto& packed, const auto& scale) {
    const auto columns = chunk(packed, 3, -1);
    return columns[0] * tanh(columns[2]) * scale + sin(chunk(scale, 1)[0]);
  };
  const std::vector at{Tensor::randn({4, 6}, DType::f64), Tensor::randn({2}, DType::f64)};
  const auto fused = [&](const Variables& x) { return fuse(formula)(x[0], x[1]); };
  const Variables actual = with_gradients_of(fused, at);
  const Variables expected =
      with_gradients_of([&](const Variables& x) { return formula(x[0], x[1]); }, at);
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-12, 1e-14)) << i;
  EXPECT_EQ(gradcheck(fused, {leaf_on(at[0]), leaf_on(at[1])}, {.order = 2}).failure, "");

  const Variable odd = param({1, 2, 3});
  const auto [pair, single] = fuse([](auto x) {
    const auto pieces = chunk(x, 2);
    return std::pair(pieces[0] * pieces[1], pieces[1] * 10 + x.detach());
  })(odd);
  (sum(pair) + sum(single)).backward();
  EXPECT_TRUE(near(odd.grad(), {3, 3, 33}));
  EXPECT_ERROR(fuse([](auto x) { return chunk(x + 1, 2)[0]; })(odd), "chunk", "a whole input");
}

TEST(Fuse, RunsHooksAndBothAccumulators) {
  for (const Accumulator accumulator : {Accumulator::eager, Accumulator::sorted}) {
    Variable x = param({2});
    auto [square, cube] = fuse([](auto a) { return std::pair(a * a, a * a * a); })(x);
    square.register_hook([](const Variable& grad) { return grad * 10; });
    x.register_hook([](const Variable& grad) { return grad + 0.5; });
    sum(square + cube + x).backward({.accumulator = accumulator});
    EXPECT_TRUE(near(x.grad(), {10 * 4 + 12 + 1 + 0.5}));
  }
}

TEST(Fuse, MixesDtypesUnderAutocastAlone) {
  const Variable narrow = param({1, 256}, DType::bf16);
  const Variable wide = param({0x1p-12, 1});
  const auto add = fuse(std::plus());
  EXPECT_ERROR(add(narrow, wide), "add", "bf16", "f32");
  const Autocast precision(DType::bf16);
  const Variable y = add(narrow, wide);
  EXPECT_TRUE(same_bits(y, tensor({1 + 0x1p-12, 257})));
  sum(y).backward();
  EXPECT_TRUE(same_bits(narrow.grad(), tensor({1, 1}, DType::bf16)));
  EXPECT_TRUE(same_bits(wide.grad(), tensor({1, 1})));
}

TEST(Fuse, RoundsHalvesOnlyAtACastOrAResult) {
  const Tensor x = tensor({256}, DType::bf16);
  EXPECT_TRUE(near(fuse([](auto a) { return a + 1 - a; })(x), {1}));
  const auto rounded = [](auto a) { return cast(cast(a, DType::bf16), DType::f64) - 256; };
  EXPECT_TRUE(same_bits(fuse(rounded)(tensor({257, 259})), tensor({0, 4}, DType::f64)));
}

TEST(Fuse, ComparesHalvesAsTheyWouldBeStored) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const auto bounds = fuse([](auto a) { return (minimum(a, 0.1) <= 0.1) & (a * 0.1 == 0.1); });
    EXPECT_TRUE(near(bounds(tensor({1}, dtype)), {1})) << dtype;
  }
}

TEST(Fuse, KeepsF32BesideF64) {
  const auto formula = [](const auto& narrow, const auto& wide) {
    return std::array{narrow + 1e8 - 1e8, narrow * 0.1 * 0.3, where(isinf(exp(narrow)), 0, narrow),
                      wide * 0.1};
  };
  const Variable narrow = param({1, 100, 0.7});
  const Variable wide = param({3}, DType::f64);
  const std::array actual = fuse(formula)(narrow, wide);
  const std::array expected = formula(narrow, wide);
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
  EXPECT_TRUE(near(grad(sum(actual[1] + actual[2]), narrow), {1.03, 0.03, 1.03}));
}

TEST(Fuse, GivesTheSameGradientsWhenTheyAreRecorded) {
  const auto formula = fuse([](auto a) {
    const auto constant = [&] {
      const NoGrad no_grad;
      return chunk(a, 1)[0];
    }();
    return a * constant + cast(cast(a, DType::bf16), DType::f32) * 257;
  });
  const Variable x = param({3});
  for (const bool create_graph : {false, true})
    EXPECT_TRUE(near(grad(sum(formula(x)), x, {.create_graph = create_graph}), {3 + 256}));
}

TEST(Fuse, TakesNumbersThatItsDtypeCannotHold) {
  const Tensor tiny = tensor({0, 0x1p-100});
  EXPECT_TRUE(near(fuse([](auto a) { return a * 0x1p130; })(tiny), {0, 0x1p30}));
  EXPECT_TRUE(near(fuse([](auto a) { return a == 0.1; })(tensor({0.1}, DType::f16)), {1}));
  EXPECT_ERROR(fuse([](auto a) { return where(a < 0, a, -1e9); })(tensor({1}, DType::f16)), "where",
               "f16");
}

TEST(Fuse, IsRecomputedWithTheNumbersOfItsForward) {
  double scale = 2;
  const Variable x = param({1, 2});
  const auto scaled = fuse([&](auto a) { return a * a * scale; });
  const Variable y = recompute([&](const Variable& a) { return scaled(a + 1); }, x);
  scale = 5;
  sum(y).backward();
  EXPECT_TRUE(near(x.grad(), {8, 12}));
}

TEST(Fuse, IsNamedAsAnAnomaly) {
  const auto root = fuse([](auto a) { return sqrt(a * a) * a; });
  const DetectAnomalies watch;
  EXPECT_ERROR(fuse([](auto a) { return log(a); })(tensor({-1})), "fuse", "NaN");
  EXPECT_ERROR(sum(root(param({0}))).backward(), "fuse", "NaN");
}

TEST(Fuse, NoticesAWriteToAnInput) {
  const Variable x = param({1, 2}) * 1;
  const Variable y = fuse(kProductPlusOne)(x, x);
  x += 1;
  EXPECT_ERROR(sum(y).backward(), "fuse");
  const auto writing = fuse([&](auto a) {
    const auto product = a * x;
    x += 1;
    return product;
  });
  EXPECT_ERROR(writing(tensor({2})), "fuse", "wrote to");
}

template <class X>
concept CanBranch = requires(X x) { x < 0 ? 1 : 2; };
template <class X>
concept CanBeRead = requires(X x) { x.item(); } || requires(X x) { static_cast<double>(x); };
template <class X>
concept CanBeSummed = requires(X x) { sum(x); } || requires(X x) { matmul(x, x); };
static_assert(CanBranch<double> && CanBeRead<Variable> && CanBeSummed<Variable>);
static_assert(!CanBranch<Symbol> && !CanBeRead<Symbol> && !CanBeSummed<Symbol>);

TEST(Fuse, RefusesWhatItsOpsWould) {
  const auto fused = fuse(kProductPlusOne);
  const Tensor x = tensor({1, 2});
  EXPECT_ERROR(fused(x, tensor({1, 2, 3})), "mul", "[2]", "[3]");
  EXPECT_ERROR(fused(x, tensor({1}, DType::f64)), "mul", "f32", "f64");
  EXPECT_ERROR(fused(x, ids({1})), "fuse", "i64", "cast");
  EXPECT_ERROR(fused(x, Variable()), "fuse", "undefined");
  EXPECT_ERROR(fused(x, Variable(column_rows(2, {0}, {1}))), "fuse", "sparse");
  EXPECT_ERROR(fused(1.0, 2.0), "fuse", "no Variable");
  EXPECT_ERROR(fuse([](auto a) { return where(a, a, a); })(x), "where", "f32");
  EXPECT_ERROR(fuse([](auto a) { return exp(a < 0); })(x), "exp", "bool");
  EXPECT_ERROR(fuse([](auto a) { return cast(a, DType::i32); })(x), "cast", "i32");
  EXPECT_ERROR(fuse([](auto a) { return clamp(a, 2, 1); })(x), "clamp");
  EXPECT_TRUE(near(fused(x, x), {2, 5}));
}

TEST(Fuse, RefusesAFormulaPastItsLimitAtOnce) {
  const auto sums = fuse([](auto x, int64_t count) {
    const auto one = x;
    while (count-- > 0) x = x + one;
    return x;
  });
  EXPECT_TRUE(near(sums(tensor({1}), 255), {256}));
  EXPECT_ERROR(sums(tensor({1}), 256), "fuse", "more than 256");
  EXPECT_ERROR(sums(tensor({1}), INT64_MAX), "fuse", "more than 256");
}

TEST(Fuse, RefusesAValueFromAnotherCall) {
  const Tensor x = tensor({1});
  Symbol kept;
  const auto keeping = fuse([&](auto a) { return kept = a + kept; });
  keeping(x);
  EXPECT_ERROR(keeping(x), "fuse", "outside that call");
  EXPECT_ERROR(kept + 1, "fuse", "outside that call");
  std::thread([&] { fuse([&](auto a) { return kept = -a; })(x); }).join();
  std::thread([&] {
    EXPECT_ERROR(fuse([&](auto a) { return a * a + kept; })(x), "fuse", "outside that call");
  }).join();
}

}  // namespace
}  // namespace reel::test
