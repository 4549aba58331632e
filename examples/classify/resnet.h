#pragma once

#include <reel/reel.h>

#include <string>
#include <vector>

/// Two 3 x 3 convolutions, and a shortcut around them.
class BasicBlock : public reel::nn::Layer {
 public:
  BasicBlock(int64_t in, int64_t out, int64_t stride)
      : conv1_(add_module<Conv>("conv1", conv(in, out, 3, stride))),
        bn1_(add_module<Norm>("bn1", out)),
        conv2_(add_module<Conv>("conv2", conv(out, out, 3, 1))),
        bn2_(add_module<Norm>("bn2", out)),
        downsample_(add_module("downsample", reel::nn::Sequential())) {
    if (stride == 1 && in == out) return;
    downsample_.append(conv(in, out, 1, stride));
    downsample_.append(Norm(out));
  }

  reel::Variable forward(const reel::Variable& x) override {
    return relu(bn2_(conv2_(relu(bn1_(conv1_(x))))) + downsample_(x));
  }

  /// Without a bias, and padded so that only the stride changes the size.
  static reel::nn::Conv2d conv(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
    return Conv(in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false});
  }

 private:
  using Conv = reel::nn::Conv2d;
  using Norm = reel::nn::BatchNorm;

  Conv& conv1_;
  Norm& bn1_;
  Conv& conv2_;
  Norm& bn2_;
  reel::nn::Sequential& downsample_;
};

struct ResNetShape {
  int64_t width;                ///< Channels of the first stage. Each later one has twice as many.
  std::vector<int64_t> blocks;  ///< Of each stage: 2, 2, 2, 2 for ResNet-18.
};

/// A ResNet of basic blocks, with the names that timm and torchvision give its weights.
class ResNet : public reel::nn::Layer {
 public:
  ResNet(const ResNetShape& shape, int64_t classes)
      : conv1_(add_module("conv1", BasicBlock::conv(3, shape.width, 7, 2))),
        bn1_(add_module("bn1", reel::nn::BatchNorm(shape.width))) {
    int64_t channels = shape.width;
    for (size_t stage = 0; stage < shape.blocks.size(); ++stage) {
      auto& blocks = add_module("layer" + std::to_string(stage + 1), reel::nn::Sequential());
      const int64_t out = shape.width << stage;
      for (int64_t i = 0; i < shape.blocks[stage]; ++i, channels = out)
        blocks.append(BasicBlock(channels, out, stage > 0 && i == 0 ? 2 : 1));
      stages_.push_back(&blocks);
    }
    fc_ = &add_module("fc", reel::nn::Linear(channels, classes));
  }

  /// From normalized images [N, 3, height, width] to logits [N, classes].
  reel::Variable forward(const reel::Variable& images) override {
    reel::Variable x = max_pool2d(relu(bn1_(conv1_(images))), 3, {.stride = 2, .padding = 1});
    for (reel::nn::Layer* stage : stages_) x = (*stage)(x);
    return head()(flatten(adaptive_avg_pool2d(x, 1), 1));
  }

  reel::nn::Linear& head() const { return *fc_; }

 private:
  reel::nn::Conv2d& conv1_;
  reel::nn::BatchNorm& bn1_;
  std::vector<reel::nn::Layer*> stages_;
  reel::nn::Linear* fc_ = nullptr;
};
