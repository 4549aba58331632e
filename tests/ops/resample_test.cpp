#include <reel/kernels/resample.h>

#include "support/methods.h"

namespace reel::test {
namespace {

Variables with_image_gradients(const DifferentiableFunction& op, const std::vector<Tensor>& given) {
  Variables inputs(given.begin(), given.end());
  for (Variable& input : inputs) input.set_stop_gradient(false);
  const Variable y = op(inputs);
  Variables all = grad({y}, inputs, {.seeds = {Generator(2).randn(y.shape()).to(y.dtype())}});
  all.push_back(y);
  return all;
}

Variables resized_with_gradient(const Tensor& x, const InterpolateOptions& options) {
  return with_image_gradients([&](const Variables& v) { return interpolate(v[0], options); }, {x});
}

Variables sampled_with_gradients(const Tensor& x, const Tensor& grid) {
  return with_image_gradients([](const Variables& v) { return grid_sample(v[0], v[1]); },
                              {x, grid});
}

TEST(Interpolate, MethodsAgree) {
  std::vector<MethodCase> cases;
  for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
    for (const MemoryFormat format : {MemoryFormat::row_major, MemoryFormat::channels_last}) {
      const Tensor x = Generator(1).randn({2, 3, 9, 19}).to(dtype).to(format);
      for (const int64_t size : {4, 21}) {
        cases.push_back({to_string(dtype), [=] {
                           return resized_with_gradient(x, {{size}, Interpolation::bicubic});
                         }});
      }
    }
  }
  expect_methods_agree<detail::ResampleMethod>(cases);
}

TEST(Interpolate, KeepsChannelsLast) {
  const Tensor x = Generator(1).randn({2, 19, 3, 4}, DType::f64);
  for (const Interpolation mode :
       {Interpolation::nearest, Interpolation::bilinear, Interpolation::area}) {
    for (const std::vector<int64_t>& size : {std::vector<int64_t>{5, 2}, {3, 4}}) {
      const Variables expected = resized_with_gradient(x, {size, mode});
      const Variables actual =
          resized_with_gradient(x.to(MemoryFormat::channels_last), {size, mode});
      for (const int i : {0, 1}) {
        EXPECT_TRUE(actual[i].value().is_contiguous(MemoryFormat::channels_last));
        EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-14, 1e-14));
      }
    }
  }
}

TEST(Interpolate, GivesACopyAtTheSameSize) {
  const Tensor x = iota({1, 1, 2, 2});
  const Variable y = interpolate(x, {{2}, Interpolation::bicubic});
  EXPECT_TRUE(same_bits(y, x));
  EXPECT_FALSE(y.value().shares_storage_with(x));
}

TEST(Interpolate, NearestMovesAnyValue) {
  const Tensor edges = tensor({kInf, -0.0, -kInf}, {1, 1, 3});
  EXPECT_TRUE(same_bits(interpolate(edges, {.scale_factor = {2}}),
                        tensor({kInf, kInf, -0.0, -0.0, -kInf, -kInf}, {1, 1, 6})));
  const int64_t large = (int64_t{1} << 60) + 1;
  const Variable labels = interpolate(ids({large, 7}).reshape({1, 1, 1, 2}), {{2, 3}});
  EXPECT_EQ(labels.value().to_vector<int64_t>(), (Ids{large, large, 7, large, large, 7}));
}

// 41 * (2 / 82) is 1, but less in f32.
TEST(Interpolate, NearestRoundsAsPyTorchDoes) {
  EXPECT_EQ(values_of(interpolate(iota({1, 1, 2}), {{82}}))[41], 0);
}

TEST(Interpolate, APixelWithoutWeightCountsForNothing) {
  EXPECT_TRUE(near(interpolate(tensor({1, kNaN, 3}, {1, 1, 3}), {{5}, Interpolation::linear, true}),
                   {1, kNaN, kNaN, kNaN, 3}));
}

TEST(Interpolate, RefusesBadOptions) {
  const Tensor x = Tensor::ones({1, 1, 2, 2});
  EXPECT_ERROR(interpolate(x, {}), "interpolate", "0 sizes and 0 scale factors");
  EXPECT_ERROR(interpolate(x, {.size = {2}, .scale_factor = {2}}), "one of the two");
  EXPECT_ERROR(interpolate(x, {{2, 2, 2}}), "3 sizes");
  EXPECT_ERROR(interpolate(x, {.scale_factor = {0.25}}), "from 2 to 0");
  EXPECT_ERROR(interpolate(x, {.scale_factor = {kNaN}}), "from 1 to 2^30");
  EXPECT_ERROR(interpolate(x, {{2}, Interpolation::linear}), "for linear", "[N, C, L]");
  EXPECT_ERROR(interpolate(x, {.size = {2}, .align_corners = true}), "align_corners is set");
  EXPECT_ERROR(interpolate(x.to(DType::u8), {{2}, Interpolation::bilinear}), "takes floats");
  EXPECT_ERROR(interpolate(Tensor::ones({2, 2}), {{2}}), "one to three");
}

TEST(GridSample, EachChannelAndPointIsSampledAlone) {
  const Tensor x = Generator(1).randn({2, 19, 2, 3}, DType::f64);
  const Tensor grid = Generator(3).randn({2, 2, 35, 2}, DType::f64);
  const Variables expected = with_image_gradients(
      [](const Variables& v) {
        Variables parts;
        for (const Variable& part : split(v[0], 7, 1)) {
          const Variables rows = split(v[1], 1, 1);
          parts.push_back(concat({grid_sample(part, rows[0]), grid_sample(part, rows[1])}, 2));
        }
        return concat(parts, 1);
      },
      {x, grid});
  for_each_instruction_set([&] {
    for (const MemoryFormat format : {MemoryFormat::row_major, MemoryFormat::channels_last}) {
      const Variables actual = sampled_with_gradients(x.to(format), grid);
      for (const int i : {0, 1, 2}) EXPECT_TRUE(near(actual[i], values_of(expected[i]), 0, 1e-12));
      for (const int i : {0, 2}) EXPECT_TRUE(actual[i].value().is_contiguous(format));
    }
  });
}

TEST(GridSample, TakesPointsThatAreFarOrNaN) {
  const Tensor x = tensor({1, 2}, {1, 1, 1, 2});
  const Tensor grid = tensor({kNaN, 0, kInf, 0, -1e30, 0}, {1, 1, 3, 2});
  for (const Interpolation mode : {Interpolation::bilinear, Interpolation::nearest}) {
    EXPECT_TRUE(near(grid_sample(x, grid, {mode}), {kNaN, 0, 0}));
    EXPECT_TRUE(near(grid_sample(x, grid, {mode, GridPadding::border}), {kNaN, 2, 1}));
    EXPECT_TRUE(near(grid_sample(x, grid, {mode, GridPadding::reflection}), {kNaN, kNaN, 1}));
  }
}

TEST(GridSample, APixelWithoutWeightCountsForNothing) {
  const Variable x = parameter(tensor({1, kNaN}, {1, 1, 1, 2}));
  const Variable grid = parameter(tensor({-0.5, 0, 9, 0}, {1, 1, 2, 2}));
  const Variable y = grid_sample(x, grid);
  EXPECT_TRUE(near(y, {1, 0}));
  const Variables of = grad({y}, {x, grid}, {.seeds = {tensor({kInf, kInf}, y.shape())}});
  EXPECT_TRUE(near(of[0], {kInf, 0}));
  EXPECT_TRUE(near(select(of[1], 2, 1), {0, 0}));
}

TEST(GridSample, HasThirdDerivatives) {
  const Variables inputs{parameter(Generator(1).randn({1, 1, 2, 2}, DType::f64)),
                         parameter(tensor({0.1, -0.3}, {1, 1, 1, 2}, DType::f64))};
  const auto sample = [](const Variables& v) { return grid_sample(v[0], v[1]); };
  EXPECT_EQ(gradcheck(sample, inputs, {.order = 3}).failure, "");
}

TEST(GridSample, KeepsTheDigitsOfAWideGrid) {
  const Tensor x = tensor({-1, 1}, {1, 1, 1, 2}, DType::bf16);
  const Autocast autocast;
  const Variable y = grid_sample(x, tensor({0x1p-12, 0}, {1, 1, 1, 2}));
  EXPECT_EQ(y.dtype(), DType::bf16);
  EXPECT_TRUE(near(y, {0x1p-11}));
}

TEST(GridSample, RefusesBadShapesAndModes) {
  const Tensor x = Tensor::ones({1, 1, 2, 2});
  EXPECT_ERROR(grid_sample(x, Tensor::ones({1, 2, 2, 3})), "grid_sample", "[N, h, w, 2]");
  EXPECT_ERROR(grid_sample(x, Tensor::ones({2, 2, 2, 2})), "[2, 2, 2, 2]");
  EXPECT_ERROR(grid_sample(Tensor::ones({1, 1, 0, 2}), x), "from 1 to 2^24");
  EXPECT_ERROR(grid_sample(x, x, {Interpolation::bicubic}), "bilinear or nearest");
}

TEST(Resample, BitsDoNotDependOnThreads) {
  SKIP_ON_A_GPU();
  const Tensor x = Generator(1).randn({3, 5, 70, 66});
  const Tensor grid = Generator(3).randn({3, 30, 31, 2});
  expect_same_on_any_thread_count(
      [&] { return resized_with_gradient(x, {{50, 101}, Interpolation::bicubic, false, true}); });
  expect_same_on_any_thread_count([&] { return sampled_with_gradients(x, grid); });
}

}  // namespace
}  // namespace reel::test
