#include <cmath>

#include "support/golden.h"
#include "support/support.h"

namespace reel::test {
namespace {

TEST(InstanceNorm, TracksAsPyTorchDoes) {
  int count = 0;
  for (const GoldenCase& golden : read_golden("vision_ops.txt")) {
    if (golden.name != "instance_norm_running") continue;
    ++count;
    const Tensor given = golden.tensors.at("input")[0];
    for (const MemoryFormat format : {MemoryFormat::row_major, MemoryFormat::channels_last}) {
      const Variable x = parameter(given.to(format));
      const Tensor center = Tensor::zeros({3}, DType::f64);
      const Tensor variance = Tensor::ones({3}, DType::f64);
      instance_norm(x * 2, center, variance, {}, {}, {.momentum = 0.25});
      const Variable y = instance_norm(x, center, variance, {}, {}, {.use_input_stats = false});
      EXPECT_TRUE(near(y, values_of(golden.tensors.at("output")[0]), 1e-14, 1e-14));
      EXPECT_TRUE(near(grad({y}, {x}, {.seeds = {golden.tensors.at("seed")[0]}})[0],
                       values_of(golden.tensors.at("gradient")[0]), 1e-14));
    }
  }
  EXPECT_GT(count, 0);
}

TEST(InstanceNorm, UsesItsBuffersOnlyInEvalMode) {
  nn::InstanceNorm1d layer(1, {.eps = 0, .momentum = 1, .track_running_stats = true});
  EXPECT_TRUE(near(layer(tensor({1e6, 1e6 + 2, 0, 4}, {2, 1, 2})), {-1, 1, -1, 1}));
  EXPECT_TRUE(near(layer.running_mean(), {500001.5}));
  EXPECT_TRUE(near(layer.running_var(), {5}));
  layer(tensor({kNaN, 1}, {1, 2}));
  layer.eval();
  EXPECT_TRUE(near(layer(tensor({500006.5}, {1, 1})), {std::sqrt(5)}));
}

TEST(InstanceNorm, HasPyTorchsState) {
  EXPECT_TRUE(nn::InstanceNorm2d(3).state_dict().empty());
  const nn::InstanceNorm3d layer(3, {.affine = true, .track_running_stats = true});
  const auto state = layer.state_dict();
  EXPECT_EQ(state.size(), 5);
  for (const char* name : {"weight", "bias", "running_mean", "running_var", "num_batches_tracked"})
    EXPECT_TRUE(state.contains(name)) << name;
}

TEST(InstanceNorm, RefusesOtherShapes) {
  nn::InstanceNorm2d layer(3);
  EXPECT_EQ(layer(iota({3, 2, 2})).shape(), (Shape{3, 2, 2}));
  EXPECT_ERROR(layer(iota({2, 3, 4})), "InstanceNorm2d", "3 channels");
  EXPECT_ERROR(layer(iota({3, 2})), "InstanceNorm2d", "[N, C, H, W]");
  EXPECT_ERROR(layer(iota({2, 3, 1, 1})), "instance_norm", "more than one value");
  EXPECT_ERROR(instance_norm(iota({2, 3, 4}), {}, {}, {}, {}, {false}), "give both");
}

TEST(Dropout2d, DropsWholeChannels) {
  for (const MemoryFormat format : {MemoryFormat::row_major, MemoryFormat::channels_last}) {
    Variable x = Tensor::ones({20, 20, 2, 3}).to(format);
    x.set_stop_gradient(false);
    Generator generator(1);
    const Variable y = dropout2d(x, 0.75, true, &generator);
    EXPECT_TRUE(y.value().is_contiguous(format));
    EXPECT_TRUE(same_bits(min(y, {2, 3}), max(y, {2, 3})));
    EXPECT_EQ(all((y == 0) | (y == 4)).item(), 1);
    EXPECT_NEAR(mean(y).item(), 1, 0.3);
    EXPECT_TRUE(same_bits(grad(sum(y), x), y));
  }
}

TEST(Dropout2d, IsOffInEvalMode) {
  nn::Dropout2d layer(1);
  const Tensor x = Tensor::ones({1, 2, 1, 1}, DType::bf16);
  EXPECT_TRUE(near(layer(x), {0, 0}));
  layer.eval();
  EXPECT_TRUE(near(layer(x), {1, 1}));
  EXPECT_ERROR(layer(Tensor::ones({2, 2})), "dropout2d", "[2, 2]");
  EXPECT_ERROR(nn::Dropout2d(2), "Dropout2d", "[0, 1]");
}

TEST(Upsample, IsAStepOfASequential) {
  nn::Sequential model(nn::Upsample({.mode = Interpolation::linear, .scale_factor = {2}}));
  EXPECT_TRUE(near(model(tensor({0, 4}, {1, 1, 2})), {0, 1, 3, 4}));
}

}  // namespace
}  // namespace reel::test
