// Reductions and normalizations of numbers that are huge, tiny or all alike.

#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

void expect_gradient(const FunctionOfOne& function, const Variable& x, const Values& expected) {
  for (const bool create_graph : {false, true}) {
    EXPECT_TRUE(near(grad(sum(function(x)), x, {.create_graph = create_graph}), expected, 1e-5));
  }
}

TEST(ExtremeValues, ProductsDoNotLeaveTheRangeOnTheWay) {
  const auto product = [](const Variable& x) { return prod(x); };
  for (const auto& [dtype, big] : {std::pair(DType::f32, 1e20), {DType::f64, 1e200}}) {
    const Variable zeros = param({big, 0, big, 0}, dtype);
    EXPECT_TRUE(near(prod(zeros), {0}));
    expect_gradient(product, zeros, {0, 0, 0, 0});
    for (const Values& factors :
         {Values{big, 1 / big, big, 1 / big}, {1 / big, 1 / big, big, big}}) {
      EXPECT_TRUE(near(prod(tensor(factors, dtype)), {1}));
      expect_gradient(product, param(factors, dtype),
                      {1 / factors[0], 1 / factors[1], 1 / factors[2], 1 / factors[3]});
    }
    expect_gradient(product, param({big, -big, 0, 1 / big}, dtype), {0, 0, -big, 0});
  }
  expect_gradient(product, param({1e-30, 2e-30}), {2e-30, 1e-30});
  const Variable up_and_down = concat({Tensor::full({3000, 2}, 4), Tensor::full({3000, 2}, 0.25)});
  EXPECT_TRUE(near(prod(up_and_down, 0), {1, 1}));
}

TEST(ExtremeValues, SumsAndMeansOverflowOnlyIfTheirResultDoes) {
  for (const auto& [dtype, big] : {std::pair(DType::f32, 3e38), {DType::f64, 1.5e308}}) {
    const Tensor x = tensor({big, 1, big, 2, -big, 3, big, kInf, -big, 5}, {5, 2}, dtype);
    EXPECT_TRUE(near(sum(x, 0), {big, kInf}));
    EXPECT_TRUE(near(mean(x.slice(0, 0, 2), 0), {big, 1.5}));
    EXPECT_TRUE(near(sum(x.slice(0, 0, 2), 0), {kInf, 3}));
    EXPECT_TRUE(near(mean(Tensor::full({2000}, big, dtype)), {big}));
  }
  const Tensor table = Tensor::full({1, 1}, 1000, DType::f16);
  const Tensor bag = Tensor::zeros({1, 257}, DType::i64);
  EXPECT_TRUE(near(embedding_bag(table, bag), {1000}));
  EXPECT_TRUE(near(embedding_bag(table.to(DType::bf16), bag), {1000}));
}

TEST(ExtremeValues, SpreadsAndNormsKeepTheirSize) {
  const Tensor spike = Tensor::zeros({1000});
  spike.slice(0, 7, 8).fill(1e20);
  EXPECT_TRUE(near(var(spike), {1e37}, 1e-5));
  EXPECT_TRUE(near(stddev(tensor({-3e38, 3e38}), {}, false, 0), {3e38}));
  EXPECT_TRUE(near(stddev(tensor({1e6, 1e6 + 0.0625}), {}, false, 0), {0.03125}));
  for (const auto& [dtype, size] :
       {std::pair(DType::f32, 1e20), {DType::f32, 1e-20}, {DType::f64, 1e200}}) {
    const Variable x = param({3 * size, -4 * size, 5 * size}, dtype);
    EXPECT_TRUE(near(vector_norm(x, 3), {6 * size}));
    expect_gradient([](const Variable& y) { return vector_norm(y, 3); }, x,
                    {9.0 / 36, -16.0 / 36, 25.0 / 36});
  }
  expect_gradient(gelu_tanh, param({-1e20, 1e20}), {0, 1});
}

// Each takes one set of numbers, beside an ordinary set, through one of the kernels.
std::vector<FunctionOfOne> normalizations(double eps) {
  const auto beside_another = [](const Variable& x) {
    return stack({iota(x.shape(), x.dtype()), x});
  };
  const BatchNormOptions training{.training = true, .eps = eps};
  return {
      [=](const Variable& x) { return select(layer_norm(beside_another(x), {}, {}, eps), 0, 1); },
      [=](const Variable& x) {
        const Variable groups = reshape(beside_another(x), {1, -1});
        return select(reshape(group_norm(groups, 2, {}, {}, eps), {2, -1}), 0, 1);
      },
      [=](const Variable& x) {
        const Variable image = unsqueeze(beside_another(x), 0);
        return flatten(select(batch_norm(image, {}, {}, {}, {}, training), 1, 1));
      },
      [=](const Variable& x) {
        const Variable samples = transpose(beside_another(x), 0, 1);
        return select(batch_norm(samples, {}, {}, {}, {}, training), 1, 1);
      }};
}

TEST(ExtremeValues, AreNormalizedLikeAnyOthers) {
  struct Case {
    DType dtype;
    double center, size, eps;
  };
  for (const Case& each : {Case{DType::f32, 0, 1e20, 1e-5},
                           {DType::f32, 0, 1e15, 1e-5},
                           {DType::f32, 0, 1e-30, 0},
                           {DType::f32, 1e6 + 0.03125, 0.03125, 0},
                           {DType::f64, 0, 1e200, 1e-5},
                           {DType::f64, 0, 1e-200, 0}}) {
    SCOPED_TRACE(each.size);
    const double low = each.center - each.size;
    const double high = each.center + each.size;
    const Variable x = param({low, high, low, high}, each.dtype);
    const Tensor factors =
        tensor({1, 0, -1, 0}, each.dtype);  // It is across x and across a constant.
    std::vector<FunctionOfOne> functions = normalizations(each.eps);
    if (each.center == 0)
      functions.emplace_back([&](const Variable& y) { return rms_norm(y, {}, each.eps); });
    for (const FunctionOfOne& normalized : functions) {
      for_each_instruction_set([&] {
        EXPECT_TRUE(near(normalized(x), {-1, 1, -1, 1}));
        for (const bool create_graph : {false, true}) {
          const Variable slopes =
              grad(sum(normalized(x) * factors), x, {.create_graph = create_graph});
          EXPECT_TRUE(near(slopes * each.size, {1, 0, -1, 0}, 1e-5, 1e-5));
        }
      });
    }
  }
  for (const FunctionOfOne& normalized : normalizations(1e-5)) {
    EXPECT_TRUE(near(normalized(tensor({-3e38, 3e38, 3e38, -3e38})), {-1, 1, 1, -1}));
  }
}

TEST(ExtremeValues, EqualNumbersHaveNoSpread) {
  for_each_instruction_set([] {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const int64_t count : {3, 7, 100, 1001}) {
        for (const double value : {1000.1, 0.1, -3e37}) {
          const Tensor x = Tensor::full({count}, value, dtype);
          EXPECT_EQ(stddev(x).item(), 0);
          EXPECT_EQ(var(x).item(), 0);
          for (const FunctionOfOne& normalized : normalizations(1e-5))
            EXPECT_EQ(max(abs(normalized(x))).item(), 0);
        }
      }
    }
  });
  const Tensor mean = tensor({1000.1});
  const auto evaluated = [&] {
    return batch_norm(mean.reshape({1, 1}), mean, tensor({0}), {}, tensor({0.01}));
  };
  EXPECT_TRUE(near(evaluated(), {0.01}));
  const NoGrad no_grad;
  EXPECT_TRUE(near(evaluated(), {0.01}));
}

TEST(RunningStatistics, KeepNoTraceOfABadBatch) {
  for (const std::optional<double> momentum : {std::optional(0.5), {}}) {
    nn::BatchNorm layer(2, {.momentum = momentum, .dtype = DType::f16});
    for (const double bad : {kNaN, kInf, 40000.0})
      layer(tensor({1, 1, 3, bad}, {2, 2}, DType::f16));
    EXPECT_TRUE(near(layer.running_mean(), {0, 0}));
    EXPECT_TRUE(near(layer.running_var(), {1, 1}));
    EXPECT_EQ(layer.state_dict().at("num_batches_tracked").item(), 0);

    layer(tensor({1, 1000, 3, 1002}, {2, 2}, DType::f16));
    const double share = momentum.value_or(1);
    EXPECT_TRUE(near(layer.running_mean(), {2 * share, 1001 * share}));
    EXPECT_TRUE(near(layer.running_var(), {1 + share, 1 + share}));
    EXPECT_EQ(layer.state_dict().at("num_batches_tracked").item(), 1);
  }
}

TEST(RunningStatistics, FollowABatchOfHugeNumbers) {
  const Tensor mean = tensor({0});
  const Tensor variance = tensor({1});
  batch_norm(tensor({1e15, 3e15}, {2, 1}), mean, variance, {}, {},
             {.training = true, .momentum = 1});
  batch_norm(tensor({-1e20, 1e20}, {2, 1}), mean, variance, {}, {}, {.training = true});
  EXPECT_TRUE(near(mean, {2e15}));
  EXPECT_TRUE(near(variance, {2e30}));
}

}  // namespace
}  // namespace reel::test
