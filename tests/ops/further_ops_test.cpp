// What the table of ops leaves out: other dtypes, accuracy, results without gradients, and
// refusals.

#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

TEST(SpecialFunctions, AreWithinAFewEpsilons) {
  struct Function {
    Variable (*op)(const Variable&);
    long double (*exact)(long double);
    double low, high, epsilons;
  };
  const std::vector<Function> functions{
      {erf, erfl, -7, 7, 4},           {erf, erfl, -1e-4, 1e-4, 4}, {log1p, log1pl, -0.999, 50, 4},
      {log1p, log1pl, -1e-6, 1e-6, 4}, {expm1, expm1l, -90, 88, 4}, {expm1, expm1l, -1e-6, 1e-6, 4},
      {sin, sinl, -3, 3, 4},           {cos, cosl, -1.5, 1.5, 4},   {sin, sinl, 4e4, 1e30, 4},
      {cos, cosl, -1e9, -4e4, 4},      {erfc, erfcl, -7, 0.5, 4},   {erfc, erfcl, 0, 9, 50}};
  for_each_instruction_set([&] {
    for (const auto& [dtype, epsilon] : {std::pair(DType::f32, 0x1p-23), {DType::f64, 0x1p-52}}) {
      for (const Function& f : functions) {
        const Variable x =
            cast(Generator(1).rand({2001}, DType::f64) * (f.high - f.low) + f.low, dtype);
        Values expected = values_of(x);
        for (double& value : expected) value = static_cast<double>(f.exact(value));
        EXPECT_TRUE(near(f.op(x), expected, f.epsilons * epsilon)) << f.low << " to " << f.high;
      }
      EXPECT_TRUE(near(sin(tensor({38999, -1234.5}, dtype)), {std::sin(38999), std::sin(-1234.5)},
                       0, 4 * epsilon));
    }
  });
}

// In the tail, erfc magnifies the rounding of its argument, so the slope makes up for that. The
// result then keeps its digits even where a long double is only a double.
long double exact_gelu(long double x) {
  const long double t = -x / std::numbers::sqrt2_v<long double>;
  const long double lost = (std::fma(-t, t, x * x / 2) + std::fma(x, x, -x * x) / 2) / (2 * t);
  const long double slope = -2 * std::numbers::inv_sqrtpi_v<long double> * std::exp(-t * t);
  return x * (std::erfc(t) + slope * lost) / 2;
}

TEST(Gelu, KeepsItsDigitsInTheLeftTail) {
  for_each_instruction_set([&] {
    for (const auto& [dtype, epsilon] : {std::pair(DType::f32, 0x1p-23), {DType::f64, 0x1p-52}}) {
      EXPECT_EQ(erfc(tensor({0}, dtype)).item(), 1);
      const Variable x = cast(Generator(1).rand({2001}, DType::f64) * 18 - 12, dtype);
      const Values results = values_of(gelu(x));
      const double* result = results.data();
      for (const long double each : values_of(x)) {
        const long double exact = exact_gelu(each);
        ASSERT_LE(fabsl(*result++ / exact - 1), (5 + (each < 0 ? each * each : 0)) * epsilon)
            << each;
      }
    }
  });
}

TEST(Pieces, AreRefusedBeyondAnyMemory) {
  const Variable endless = expand(tensor({1}), {int64_t{1} << 40});
  EXPECT_ERROR(unbind(endless), "unbind", "1099511627776 pieces");
  EXPECT_ERROR(split(endless, 2), "split", "at most 2^28");
  EXPECT_ERROR(chunk(Tensor::zeros({0}), INT64_MAX), "chunk", "at most 2^28");
}

TEST(Comparisons, TakeEveryDtypeExactly) {
  for (const DType dtype :
       {DType::u8, DType::i32, DType::i64, DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor x = tensor({1, 2, 3}, dtype);
    EXPECT_TRUE(same_bits(x < 2.5, tensor({1, 1, 0}, DType::boolean)));
    EXPECT_TRUE(near(2 >= x, {1, 1, 0}));
    EXPECT_TRUE(near(x > -1, {1, 1, 1}));
    EXPECT_TRUE(near(x != x.slice(0, 0, 2).reshape({2, 1}), {0, 1, 1, 1, 0, 1}));
    EXPECT_TRUE(same_bits(where(x == 2, 0, x), tensor({1, 0, 3}, dtype)));
  }
  EXPECT_TRUE(near(ids({INT64_MAX - 1}) < ids({INT64_MAX}), {1}));
  EXPECT_TRUE(near(tensor({0.1}) == 0.1, {1}));
  const Tensor odd = tensor({1, kInf, -kInf, kNaN});
  EXPECT_TRUE(near(isnan(odd), {0, 0, 0, 1}));
  EXPECT_TRUE(near(isinf(odd), {0, 1, 1, 0}));
  EXPECT_TRUE(near(isfinite(odd), {1, 0, 0, 0}));
  EXPECT_ERROR(odd == ids({1}), "eq", "dtypes differ");
  EXPECT_ERROR(odd & odd, "and", "boolean");
  EXPECT_ERROR(where(odd, odd, odd), "where", "boolean");
  EXPECT_ERROR(masked_fill(ids({1}), ids({1}) == 1, 0.5), "masked_fill", "cannot hold");
  EXPECT_ERROR(masked_fill(tensor({1}), odd == 1, 0), "masked_fill", "[4] to [1]");
}

TEST(Masks, AreCountedAndFolded) {
  const Tensor mask = tensor({1, 0, 1, 1}, {2, 2}, DType::boolean);
  EXPECT_TRUE(same_bits(sum(mask, 0), ids({2, 1})));
  EXPECT_TRUE(same_bits(cumsum(flatten(mask), 0), ids({1, 1, 2, 3})));
  EXPECT_TRUE(near(all(mask, 1), {0, 1}));
  EXPECT_TRUE(near(any(~mask, 1), {1, 0}));
  EXPECT_TRUE(near(all(mask.slice(0, 0, 0)), {1}));
}

TEST(Integers, AreAddedMultipliedAndReducedExactly) {
  const int64_t big = (int64_t{1} << 62) + 1;
  const Variable x = ids({big, -3, INT64_MIN});
  EXPECT_TRUE(same_bits(2 * arange(3) + 1 - ids({1}), ids({0, 2, 4})));
  EXPECT_TRUE(same_bits(tensor({200}, DType::u8) + 100, tensor({44}, DType::u8)));
  x += 1;
  x -= ids({1});
  EXPECT_EQ(sum(slice(x, 0, 0, 2)).value().to_vector<int64_t>(), Ids{big - 3});
  EXPECT_EQ(max(x).value().to_vector<int64_t>(), Ids{big});
  EXPECT_EQ(min(x).value().to_vector<int64_t>(), Ids{INT64_MIN});
  EXPECT_EQ(argmin(x).item(), 2);
  EXPECT_TRUE(same_bits(argmax(one_hot(arange(3) * 2), 1), ids({0, 2, 4})));
  EXPECT_TRUE(near(ids({1, 257}) == tensor({1}, DType::u8), {1, 0}));
  EXPECT_TRUE(near(gather(tensor({5, 6}), 0, flip(arange(2), 0)), {6, 5}));
  EXPECT_ERROR(x * 0.5, "mul", "0.5", "integer");
  EXPECT_ERROR(x / 2, "div", "takes floats");
  EXPECT_ERROR(x + tensor({1}), "dtypes differ");
}

TEST(Arange, FollowsPyTorch) {
  EXPECT_TRUE(same_bits(arange(3), ids({0, 1, 2})));
  EXPECT_TRUE(same_bits(arange(5, -2, -3), ids({5, 2, -1})));
  EXPECT_TRUE(
      same_bits(arange(INT64_MIN, INT64_MAX, INT64_MAX), ids({INT64_MIN, -1, INT64_MAX - 1})));
  EXPECT_TRUE(same_bits(arange(1, 2.5, 0.5), tensor({1, 1.5, 2})));
  EXPECT_EQ(arange(0).shape(), Shape{0});
  EXPECT_ERROR(arange(1, 0), "arange", "1 to 0 by 1");
  EXPECT_ERROR(arange(0, kInf), "finite");
  EXPECT_ERROR(arange(0, 1, 1e-30), "2^59");
}

TEST(Linspace, HitsBothEndsExactly) {
  EXPECT_TRUE(same_bits(linspace(1, -1, 5), tensor({1, 0.5, 0, -0.5, -1})));
  EXPECT_TRUE(same_bits(linspace(3, 9, 1), tensor({3})));
  EXPECT_EQ(linspace(3, 9, 0).shape(), Shape{0});
  EXPECT_EQ(values_of(linspace(0.1, 0.3, 8, DType::f64)).back(), 0.3);
  EXPECT_EQ(values_of(linspace(-1e308, 1e308, 3, DType::f64)), (Values{-1e308, 0, 1e308}));
  EXPECT_ERROR(linspace(0, kInf, 2), "linspace", "finite");
  EXPECT_ERROR(linspace(0, 1, -1), "linspace", "-1");
  EXPECT_ERROR(linspace(0, 1, 2, DType::i64), "linspace", "i64");
}

TEST(Indexing, TakesIntegersAndCopiesItsIndices) {
  EXPECT_TRUE(same_bits(one_hot(ids({2, 0})), ids({0, 0, 1, 1, 0, 0}).reshape({2, 3})));
  EXPECT_TRUE(
      same_bits(scatter_add(ids({5, 0, 0}), 0, ids({2, 0, 2}), ids({1, 1, 1})), ids({6, 0, 2})));
  const Variable x = param({1, 2, 3});
  const Tensor indices = ids({0, 0});
  const Variable picked = gather(x, 0, indices);
  indices.fill(99);
  sum(picked).backward();
  EXPECT_TRUE(near(x.grad(), {2, 0, 0}));
}

TEST(Sorting, IsStableAndPutsNanLast) {
  const Tensor x = tensor({2, kNaN, 0, -0.0, 2, -kInf});
  EXPECT_TRUE(same_bits(sort(x).indices, ids({5, 2, 3, 0, 4, 1})));
  EXPECT_TRUE(same_bits(topk(x, 4).indices, ids({1, 0, 4, 2})));
  EXPECT_TRUE(same_bits(sort(ids({0, INT64_MIN, INT64_MAX}), 0, true).indices, ids({2, 0, 1})));
  EXPECT_EQ(topk(x, 0).values.shape(), Shape{0});
  EXPECT_EQ(argmin(tensor({3, 1, 1})).item(), 1);
}

TEST(Prod, HasRightSecondDerivativesAtZeros) {
  for (const Values& values : {Values{2, 0, 3}, {0, 2, 0}}) {
    EXPECT_EQ(gradcheck([](const Variables& x) { return prod(x[0]); }, {param(values, DType::f64)},
                        {.order = 2})
                  .failure,
              "");
  }
}

TEST(FusedOps, DifferentiateTwiceWhereInputsDependOnEachOther) {
  const auto function = [](const Variables& x) {
    return layer_norm(attention(x[0], x[0], tanh(x[0])), select(x[0], 0, 0), {});
  };
  EXPECT_EQ(gradcheck(function, {parameter(Generator(1).randn({2, 3}, DType::f64))}, {.order = 2})
                .failure,
            "");
}

TEST(CrossEntropy, OfIgnoredLabelsAloneIsNanWithoutAGradient) {
  const Variable logits = parameter(Tensor::ones({2, 2}));
  const Variable loss = cross_entropy(logits, ids({-100, -100}));
  loss.backward();
  EXPECT_TRUE(near(loss, {kNaN}));
  EXPECT_TRUE(near(logits.grad(), {0, 0, 0, 0}));
}

TEST(Dropout, KeepsWhatRandWouldAndScalesIt) {
  const Variable x = parameter(Tensor::ones({40001}));
  const Variable expected = where(Generator(7).rand(x.shape()) < 0.75, x, 0) / 0.75;
  for_each_instruction_set([&] {
    expect_same_on_any_thread_count([&] {
      seed(7);
      const Variable y = dropout(x, 0.25);
      EXPECT_TRUE(same_bits(y, expected));
      return grad({sum(y)}, {x});
    });
  });
  seed(7);
  EXPECT_TRUE(same_bits(
      grad({sum(recompute([](const Variable& y) { return dropout(y, 0.25); }, x))}, {x})[0],
      expected));
  EXPECT_EQ(max(dropout(x, 1)).item(), 0);
  EXPECT_TRUE(same_bits(dropout(x, 0.5, false), x));
  const auto squared = [](const Variables& y) {
    Generator generator(1);
    return pow(dropout(y[0], 0.5, true, &generator), 2);
  };
  EXPECT_EQ(gradcheck(squared, {param({1, 2, 3, 4, 5}, DType::f64)}, {.order = 2}).failure, "");
}

TEST(Sampling, FollowsTheWeights) {
  Generator generator(1);
  const auto shares = [](const Tensor& drawn) { return mean(one_hot(drawn, 4).to(DType::f32), 0); };
  const Tensor weights = tensor({0, 1, 3, 0});
  EXPECT_TRUE(
      near(shares(multinomial(weights, 10000, true, &generator)), {0, 0.25, 0.75, 0}, 0.05));
  const Tensor pairs = multinomial(weights.expand({10000, 4}), 2, false, &generator);
  EXPECT_TRUE(near(shares(select(pairs, 1, 0).value()), {0, 0.25, 0.75, 0}, 0.05));
  EXPECT_TRUE(near(sum(shares(pairs), 0), {0, 1, 1, 0}));
  EXPECT_TRUE(near(shares(randint(1, 3, {10000}, &generator)), {0, 0.5, 0.5, 0}, 0.05));
  EXPECT_TRUE(near(mean(bernoulli(tensor({0, 0.25, 1}).expand({10000, 3}), &generator), 0),
                   {0, 0.25, 1}, 0.05));
  EXPECT_ERROR(multinomial(weights, 3), "row 0 has 2 weights above 0");
  EXPECT_ERROR(multinomial(tensor({1, kNaN}), 1), "position 1 is nan");
  EXPECT_ERROR(bernoulli(tensor({2})), "[0, 1]");
  EXPECT_ERROR(randint(3, 3, {1}), "[3, 3)");
}

TEST(FurtherOps, RefuseWhatDoesNotFit) {
  const Variable x = Tensor::ones({2, 3});
  EXPECT_ERROR(permute(x, {0, 0}), "permute", "twice");
  EXPECT_ERROR(slice(x, 0, 0, 2, -1), "slice", "flip");
  EXPECT_ERROR(unsqueeze(x, 3), "unsqueeze", "-3 to 2");
  EXPECT_ERROR(select(x, 0, 2), "select", "position 2");
  EXPECT_ERROR(split(x, {1, 1}, 1), "split", "add up to 2");
  EXPECT_ERROR(stack({x, Tensor::ones({3})}), "stack", "part 1 is [3]");
  EXPECT_ERROR(pad(x, {1}), "pad", "1 widths");
  EXPECT_ERROR(pad(x, {-2, -2}), "pad", "crop");
  EXPECT_ERROR(pad(x, {3, 0}, {.mode = PadMode::reflect}), "at most 2");
  EXPECT_ERROR(gather(x, 1, ids({3}).reshape({1, 1})), "gather", "index 3");
  EXPECT_ERROR(gather(x, 1, ids({0})), "gather", "as many axes");
  EXPECT_ERROR(scatter_add(x, 1, ids({0, 0}).reshape({1, 2}), Tensor::ones({1, 1})),
               "the source [1, 1]");
  EXPECT_ERROR(one_hot(ids({2}), 2), "one_hot", "label 2");
  EXPECT_ERROR(topk(x, 4), "topk", "0 to 3");
}

TEST(Linalg, RefusesWhatDoesNotFit) {
  const Variable x = Tensor::ones({2, 3});
  EXPECT_ERROR(inverse(x), "inverse", "[..., n, n]");
  EXPECT_ERROR(solve(Tensor::ones({2, 2}), x), "solve", "singular");
  EXPECT_ERROR(cholesky(tensor({1, 0, 0, 1, 1, 2, 2, 1}, {2, 2, 2})), "matrix 1",
               "positive definite");
  EXPECT_EQ(logdet(Tensor::ones({2, 2})).item(), -kInf);
}

TEST(Cumsum, DoesNotWalkTheOtherAxesOfAnEmptyTensor) {
  const Shape hollow{int64_t{1} << 50, 0};
  for (const int axis : {0, 1}) EXPECT_EQ(cumsum(Tensor::ones(hollow), axis).shape(), hollow);
}

TEST(LayerOps, RefuseWhatDoesNotFit) {
  const Variable x = Tensor::ones({1, 2, 3, 3});
  EXPECT_ERROR(conv2d(x, Tensor::ones({1, 3, 1, 1})), "conv2d", "2 channels", "call for 3");
  EXPECT_ERROR(conv2d(x, Tensor::ones({1, 2, 4, 1})), "spans 4");
  EXPECT_ERROR(conv2d(x, x, Tensor::ones({2})), "bias is [2]");
  EXPECT_ERROR(conv2d(x, x, {}, {.stride = {1, 0}}), "stride is {1, 0}");
  EXPECT_ERROR(conv1d(x, Tensor::ones({1, 2, 1})), "conv1d", "[N, C, L]");
  EXPECT_ERROR(conv_transpose2d(x, Tensor::ones({2, 1, 1, 1}), {}, {.output_padding = 1}),
               "output_padding is 1");
  // These groups times 4 channels wrap around to 0.
  EXPECT_ERROR(conv2d(Tensor::ones({1, 0, 3, 3}), Tensor::ones({0, 4, 1, 1}), {},
                      {.groups = int64_t{1} << 62}),
               "conv2d", "groups is 4611686018427387904", "2^59 channels");
  EXPECT_ERROR(conv_transpose2d(Tensor::ones({0, 2, (int64_t{1} << 34) + 1, 1}),
                                Tensor::ones({2, 1, 1, 1}), {}, {.stride = 1 << 30}),
               "conv_transpose2d", "stride 1073741824", "2^59 elements");
  EXPECT_ERROR(max_pool2d(x, 4), "max_pool2d", "spans 4");
  EXPECT_ERROR(avg_pool2d(x, 2, {.padding = 2}), "at most half");
  EXPECT_ERROR(adaptive_avg_pool2d(x, 0), "size is 0");
  EXPECT_ERROR(layer_norm(x, Tensor::ones({2}), {}), "layer_norm", "end in [2]");
  EXPECT_ERROR(group_norm(x, 3), "groups is 3");
  EXPECT_ERROR(batch_norm(x, {}, {}), "running mean");
  EXPECT_ERROR(lstm_cell(Tensor::ones({2}), {}, Tensor::ones({4, 3}), Tensor::ones({4, 1})),
               "lstm_cell", "[4 hidden, in]");
  EXPECT_ERROR(attention(x, x, Tensor::ones({2, 3})), "attention", "[..., keys, E]");
  EXPECT_ERROR(attention(x, x, x, {.mask = Tensor::ones({2})}), "mask", "[2]");
  EXPECT_ERROR(cross_entropy(Tensor::ones({1, 2}), ids({0}), {.weight = Tensor::ones({3})}),
               "weight is f32 [3]");
  EXPECT_ERROR(huber_loss(x, x, Reduction::mean, 0), "delta is 0");
}

}  // namespace
}  // namespace reel::test
