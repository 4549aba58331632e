// Layers at sizes that cross their kernels' tiles, against the same functions in simpler ops.

#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

Variables drawn_parameters(const std::vector<Shape>& shapes, DType dtype) {
  Generator generator(3);
  Variables inputs;
  for (const Shape& shape : shapes) inputs.push_back(parameter(generator.randn(shape).to(dtype)));
  return inputs;
}

Variables output_and_gradients(const DifferentiableFunction& function, const Variables& inputs) {
  const Variable output = function(inputs);
  Variables all =
      grad({output}, inputs, {.seeds = {Generator(4).randn(output.shape()).to(output.dtype())}});
  all.push_back(output);
  return all;
}

void expect_like(const DifferentiableFunction& fused, const DifferentiableFunction& simple,
                 const std::vector<Shape>& shapes) {
  SCOPED_TRACE(testing::PrintToString(shapes));
  const Variables expected = output_and_gradients(simple, drawn_parameters(shapes, DType::f64));
  for_each_instruction_set([&] {
    for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 1e-5), {DType::f64, 1e-13}}) {
      const Variables actual = output_and_gradients(fused, drawn_parameters(shapes, dtype));
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_EQ(actual[i].shape(), expected[i].shape());
        EXPECT_LE(max(abs(cast(actual[i], DType::f64) - expected[i])).item(),
                  tolerance * max(abs(expected[i])).item())
            << i;
      }
    }
  });
  const Variables inputs = drawn_parameters(shapes, DType::f32);
  expect_same_on_any_thread_count([&] { return output_and_gradients(fused, inputs); });
}

// What each tap of a kernel sees of a padded x.
Variables taps_of(const Variable& x, int64_t kernel, int64_t stride, int64_t dilation) {
  Variables taps;
  for (int64_t tap = 0; tap < kernel * kernel; ++tap) {
    Variable seen = x;
    for (const auto& [axis, i] : {std::pair(2, tap / kernel), {3, tap % kernel}}) {
      seen = slice(seen, axis, i * dilation, x.shape()[axis] - (kernel - 1 - i) * dilation, stride);
    }
    taps.push_back(seen);
  }
  return taps;
}

void expect_convolution(const Shape& images, const Shape& filters, const ConvOptions& options) {
  const auto by_taps = [&](const Variables& x) {
    const int64_t margin = options.padding.width;
    const Variable patches = stack(taps_of(pad(x[0], {margin, margin, margin, margin}), filters[2],
                                           options.stride.width, options.dilation.width),
                                   2);
    const Shape shape{images[0], filters[0], patches.shape()[3], patches.shape()[4]};
    const Variable products =
        matmul(reshape(x[1], {options.groups, filters[0] / options.groups, -1}),
               reshape(patches, {images[0], options.groups, -1, shape[2] * shape[3]}));
    return reshape(products, shape) + reshape(x[2], {-1, 1, 1});
  };
  expect_like([&](const Variables& x) { return conv2d(x[0], x[1], x[2], options); }, by_taps,
              {images, filters, {filters[0]}});
}

TEST(LargeLayers, Convolutions) {
  expect_convolution({2, 2, 75, 61}, {3, 2, 3, 3}, {.padding = 1});
  expect_convolution({23, 32, 5, 6}, {7, 32, 3, 3}, {.padding = 2, .dilation = 2});
  expect_convolution({3, 6, 45, 40}, {6, 1, 3, 3}, {.stride = 2, .padding = 3, .groups = 6});
  expect_convolution({2, 1, 9, 4}, {2, 1, 5, 5}, {.padding = 4, .dilation = 2});
  expect_convolution({2, 2, 2, 2101}, {2, 2, 3, 3}, {.padding = 1});
  expect_convolution({1, 2, 3, 4300}, {2, 1, 2, 2}, {.stride = 2, .padding = 1, .groups = 2});
}

TEST(LargeLayers, ConvolutionsWithManyChannels) {
  expect_convolution({3, 9, 21, 20}, {19, 9, 3, 3}, {.padding = 1});
  expect_convolution({37, 33, 4, 3}, {41, 33, 3, 3}, {.stride = 2, .padding = 2});
  expect_convolution({2, 16, 19, 14}, {16, 8, 2, 2}, {.padding = 5, .dilation = 3, .groups = 2});
  expect_convolution({4, 8, 31, 29}, {70, 8, 2, 2}, {.stride = 5});
  expect_convolution({140, 8, 3, 3}, {8, 8, 3, 3}, {});
}

TEST(LargeLayers, DepthwiseConvolutions) {
  expect_convolution({3, 7, 19, 18}, {7, 1, 3, 3}, {.padding = 1, .groups = 7});
  expect_convolution({1, 35, 2, 3}, {35, 1, 4, 4},
                     {.stride = 3, .padding = 4, .dilation = 2, .groups = 35});
  expect_convolution({5, 1, 6, 5}, {1, 1, 2, 2}, {});
}

// Lanes and tiles that stick out hold zeros, whose products with an infinity must go nowhere.
TEST(LargeLayers, AnInfinityInAConvolutionReachesOnlyItsOwnPatch) {
  for (const int64_t groups : {1, 9}) {
    const Variables x = {parameter(Tensor::ones({2, 9, 12, 12})),
                         parameter(Tensor::ones({9, 9 / groups, 3, 3}))};
    const Tensor seed = Tensor::ones({2, 9, 10, 10});
    seed.slice(0, 0, 1).slice(1, 0, 1).slice(2, 4, 5).slice(3, 4, 5).fill(kInf);
    for_each_instruction_set([&] {
      for (const Variable& each :
           grad({conv2d(x[0], x[1], {}, {.groups = groups})}, x, {.seeds = {seed}})) {
        EXPECT_EQ(sum(each == kInf).item(), 81 / groups);
        EXPECT_EQ(sum(isnan(each)).item(), 0);
      }
    });
  }
}

size_t peak_bytes_of(const std::function<void()>& work) {
  const size_t before = memory_stats().in_use_bytes;
  reset_peak_memory();
  work();
  return memory_stats().peak_bytes - before;
}

TEST(LargeLayers, HoldNoCopiesOfALongSignalOrOfABroadcastTable) {
  SKIP_ON_A_GPU();
  const Variable signal = Tensor::ones({1, 1, 1 << 18});
  EXPECT_LT(peak_bytes_of([&] { conv1d(signal, Tensor::ones({1, 1, 15})); }), 4 << 20);
  const Variable table = expand(iota({1, 64, 64}), {512, 64, 64});
  Variable picked;
  EXPECT_LT(
      peak_bytes_of([&] { picked = gather(table, 1, Tensor::ones({512, 1, 64}, DType::i64)); }),
      1 << 20);
  EXPECT_TRUE(same_bits(picked, slice(table, 1, 1, 2)));
}

TEST(LargeLayers, ManyPiecesCostLinearMemoryInARecordedPass) {
  const auto squares = [](const Variables& x) {
    Variable total = Tensor::zeros({}, x[0].dtype());
    for (const Variable& step : unbind(x[0], 1)) total = total + sum(step * step);
    return total;
  };
  EXPECT_EQ(gradcheck(squares, drawn_parameters({{2, 17}}, DType::f64), {.order = 2}).failure, "");
  const Variable x = parameter(Tensor::ones({1024, 64}));

  EXPECT_TRUE(same_bits(grad({squares({x})}, {x}, {.create_graph = true})[0], 2 * x));
  EXPECT_LT(peak_bytes_of([&] {
              grad({squares({x})}, {x}, {.create_graph = true, .accumulator = Accumulator::sorted});
            }),
            8 << 18);
}

TEST(LargeLayers, Pools) {
  const auto windows = [](const Variable& x) { return stack(taps_of(x, 3, 2, 1)); };
  for (const Shape& shape : {Shape{3, 7, 41, 38}, {1, 3, 41, 38}, {5, 7, 3, 5}}) {
    expect_like([](const Variables& x) { return max_pool2d(x[0], 3, {.stride = 2}); },
                [&](const Variables& x) { return max(windows(x[0]), 0); }, {shape});
    expect_like([](const Variables& x) { return avg_pool2d(x[0], 3, {.stride = 2}); },
                [&](const Variables& x) { return mean(windows(x[0]), 0); }, {shape});
  }
}

TEST(LargeLayers, SoftmaxAlongAnInnerAxis) {
  const auto by_exp = [](const Variables& x) { return exp(x[0]) / sum(exp(x[0]), 1, true); };
  for (const Shape& shape : {Shape{3, 41, 530}, {2, 5, 9}, {1, 1100, 9}}) {
    expect_like([](const Variables& x) { return softmax(x[0], 1); }, by_exp, {shape});
    expect_like([](const Variables& x) { return log_softmax(x[0], 1); },
                [&](const Variables& x) { return log(by_exp(x)); }, {shape});
  }
}

Variable standardized(const Variable& x, const Axes& axes) {
  return (x - mean(x, axes, true)) / sqrt(var(x, axes, true, 0) + 1e-5);
}

TEST(LargeLayers, Normalizations) {
  const auto affine = [](const Variable& unit, const Variables& x) {
    return unit * unsqueeze(x[1], 1) + unsqueeze(x[2], 1);
  };
  expect_like([](const Variables& x) { return layer_norm(x[0], x[1], x[2]); },
              [](const Variables& x) { return standardized(x[0], -1) * x[1] + x[2]; },
              {{3, 33, 300}, {300}, {300}});
  for (const Shape& shape : {Shape{3, 4, 2500}, {70, 43, 25}, {133, 1030, 1}}) {
    expect_like(
        [](const Variables& x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); },
        [&](const Variables& x) { return affine(standardized(x[0], {0, 2}), x); },
        {shape, {shape[1]}, {shape[1]}});
  }
  expect_like([](const Variables& x) { return group_norm(x[0], 2, x[1], x[2]); },
              [&](const Variables& x) {
                return affine(reshape(standardized(reshape(x[0], {5, 2, -1}), -1), x[0].shape()),
                              x);
              },
              {{5, 6, 700}, {6}, {6}});
}

TEST(LargeLayers, Attention) {
  for (const auto& [queries, keys] : {std::pair<int64_t, int64_t>(101, 70), {50, 290}}) {
    const Tensor hidden = triu(Tensor::ones({queries, keys}, DType::boolean), 1).value();
    for (const bool causal : {false, true}) {
      expect_like(
          [&](const Variables& x) {
            return attention(
                x[0], x[1], x[2],
                {.causal = causal, .query_offset = causal ? std::optional(0) : std::nullopt});
          },
          [&](const Variables& x) {
            const Variable scores = matmul(x[0], transpose(x[1], -1, -2)) / std::sqrt(20);
            return matmul(softmax(causal ? masked_fill(scores, hidden, -kInf) : scores, -1), x[2]);
          },
          {{3, queries, 20}, {3, keys, 20}, {3, keys, 17}});
    }
  }
}

TEST(LargeLayers, AttentionsMemoryIsLinearInTheLength) {
  const auto peak = [](int64_t length) {
    const Variable x = parameter(Tensor::ones({length, 4}));
    return peak_bytes_of(
        [&] { sum(attention(x, x, x, {.causal = true, .dropout = 0.1})).backward(); });
  };
  EXPECT_LT(peak(2048), 5 * peak(512));
}

TEST(LargeLayers, AttentionDropsTheSameWeightsInEveryPass) {
  const auto dropped = [](const Variables& x) {
    seed(5);
    return attention(x[0], x[1], x[2], {.causal = true, .dropout = 0.25, .query_offset = 1});
  };
  EXPECT_EQ(gradcheck(dropped, drawn_parameters({{2, 3, 2}, {2, 5, 2}, {2, 5, 1}}, DType::f64),
                      {.order = 2})
                .failure,
            "");
  // With equal scores and one-hot values, the result is the weights themselves.
  const Variable zeros = Tensor::zeros({2, 128, 1});
  const Variable weights =
      attention(zeros, zeros, one_hot(arange(128)).to(DType::f32), {.dropout = 0.25});
  EXPECT_NEAR(sum(weights == 0).item() / 32768, 0.25, 0.01);
  EXPECT_FLOAT_EQ(max(weights).item(), 1 / 96.0);
  EXPECT_FALSE(same_bits(select(weights, 0, 0), select(weights, 0, 1)));
}

TEST(LargeLayers, PicksAndRunningSums) {
  const Tensor positions = Generator(1).randperm(int64_t{40} * 1100).reshape({40, 1100}) < 9000;
  const Tensor rows = positions.to(DType::i64);
  expect_like(
      [&](const Variables& x) { return gather(x[0], 0, rows); },
      [&](const Variables& x) { return where(positions, select(x[0], 0, 1), select(x[0], 0, 0)); },
      {{2, 1100}});
  expect_like(
      [](const Variables& x) { return cumsum(x[0], 1); },
      [](const Variables& x) { return matmul(tril(Tensor::ones({30, 30}, x[0].dtype())), x[0]); },
      {{3, 30, 600}});
}

TEST(LargeLayers, TransposesOfEverySmallSizeAndAcrossBlocks) {
  const auto expect_transposed = [](int64_t batch, int64_t rows, int64_t columns, DType dtype) {
    const Variable x = iota({batch, rows, columns}).to(dtype).transpose(1, 2);
    Values expected(batch * rows * columns);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t within = i % (rows * columns);
      const int64_t source = i - within + within % rows * columns + within / rows;
      expected[i] = static_cast<double>(source);
    }
    EXPECT_TRUE(near(clone(x), expected, 0)) << x.shape();
    EXPECT_TRUE(near(x * 1, expected, 0)) << x.shape();
  };
  for_each_instruction_set([&] {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const int64_t rows : {2, 3, 7, 8, 9, 16, 17, 35}) {
        for (const int64_t columns : {2, 3, 7, 8, 9, 16, 17, 35})
          expect_transposed(2, rows, columns, dtype);
      }
    }
    expect_transposed(3, 301, 77, DType::f32);
  });
}

TEST(LongSums, StayAccurateInF32) {
  const Variable ones = Tensor::ones({1 << 25});
  EXPECT_EQ(sum(ones).item(), 1 << 25);
  EXPECT_EQ(select(cumsum(ones, 0), 0, -1).item(), 1 << 25);
  const Variable far = Generator(1).randn({1, 1 << 18}) + 1000;
  EXPECT_NEAR(var(far).item(), var(cast(far, DType::f64)).item(), 1e-5);
  EXPECT_NEAR(var(layer_norm(far, {}, {})).item(), 1, 1e-4);
}

}  // namespace
}  // namespace reel::test
