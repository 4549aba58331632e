// A small residual network, built from blocks of your own. It learns to name the brightest channel
// of an image, and is then scored with the running statistics of its batch norms.

#include <reel/reel.h>

#include <cstdio>

using namespace reel;

namespace {

nn::Sequential normalized_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
  const nn::ConvLayerOptions options{.stride = stride, .padding = kernel / 2, .bias = false};
  return nn::Sequential(nn::Conv2d(in, out, kernel, options), nn::BatchNorm2d(out));
}

struct Block : nn::Layer {
  Block(int64_t in, int64_t out, int64_t stride)
      : first(add_module("first", normalized_conv(in, out, 3, stride))),
        second(add_module("second", normalized_conv(out, out, 3, 1))),
        shortcut(add_module("shortcut", normalized_conv(in, out, 1, stride))) {}

  Variable forward(const Variable& x) override {
    return relu(second(relu(first(x))) + shortcut(x));
  }

  nn::Sequential &first, &second, &shortcut;
};

}  // namespace

int main() {
  const Tensor images = Tensor::randn({64, 3, 8, 8});
  const Tensor labels = argmax(mean(images, {2, 3}), 1);

  nn::Sequential model(Block(3, 8, 1), Block(8, 16, 2), nn::AdaptiveAvgPool2d(1), nn::Flatten(),
                       nn::Linear(16, 3));
  optim::Optimizer optimizer(model.parameters(), optim::Momentum{}, {.lr = 0.1});
  for (int step = 0; step < 100; ++step) optimizer.minimize(cross_entropy(model(images), labels));

  model.eval();
  const NoGrad no_grad;
  const double right = sum(argmax(model(images), 1) == labels).item();
  std::printf("It gets %.0f of the 64 images right.\n", right);
  return right >= 60 ? 0 : 1;
}
