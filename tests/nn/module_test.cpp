#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

using Names = std::vector<std::string>;

struct Net : nn::Module {
  nn::Sequential& body =
      add_module("body", nn::Sequential(nn::Linear(2, 3), relu, nn::Linear(3, 3, {.bias = false})));
  Variable scale = add_parameter("scale", Tensor::ones({3}));
  Variable same_scale = add_parameter("same_scale", scale);

  using Module::add_module;
  using Module::add_parameter;
};

TEST(Module, NamesParametersByPathAndListsTiedOnesOnce) {
  Net original;
  const Net net = std::move(original);
  Names names;
  for (const auto& [name, value] : net.named_parameters()) {
    names.push_back(name);
    EXPECT_EQ(value.attributes().name, name);
  }
  EXPECT_EQ(names, (Names{"scale", "body.0.weight", "body.0.bias", "body.2.weight"}));
  EXPECT_EQ(net.body(Tensor::ones({5, 2})).shape(), (Shape{5, 3}));
}

TEST(Module, ClearsAllGradients) {
  Net net;
  sum(net.body(Tensor::ones({2})) * net.scale).backward();
  for (const Variable& p : net.parameters()) EXPECT_TRUE(p.grad().defined());
  net.clear_grad();
  for (const Variable& p : net.parameters()) EXPECT_FALSE(p.grad().defined());
}

TEST(Module, RefusesBadNames) {
  Net net;
  EXPECT_ERROR(net.add_parameter("body", Tensor::ones({1})), "already has a 'body'");
  EXPECT_ERROR(net.add_module("a.b", nn::Linear(1, 1)), "'a.b'", "dot");
  EXPECT_ERROR(net.add_parameter("result", net.scale * 2), "'result' is not a parameter");
  EXPECT_ERROR(nn::Linear(-1, 2), "Linear", "-1");
  EXPECT_EQ(net.parameters().size(), 4);
}

TEST(Sequential, AppliesLayersAndFunctionsInOrder) {
  nn::Linear layer(2, 1);
  layer.weight().value().copy_from(tensor({1, 10}));
  layer.bias().value().fill(100);
  nn::Sequential model(relu, std::move(layer), [](const Variable& x) { return -x; });
  model.append(nn::Sequential());
  EXPECT_TRUE(near(model(tensor({-1, 2})), {-120}));
}

TEST(Sequential, PassesGradcheckOnItsParameters) {
  nn::Sequential model(nn::Linear(3, 4, {.dtype = DType::f64}), nn::Tanh(),
                       nn::Linear(4, 2, {.dtype = DType::f64}));
  const Tensor x = Tensor::randn({5, 3}, DType::f64);
  EXPECT_EQ(gradcheck([&](const Variables&) { return model(x); }, model.parameters()).failure, "");
}

TEST(Sequential, TrainsToTheSameBitsOnAnyThreadCount) {
  const Tensor x = Tensor::randn({200, 300});
  const Tensor labels = argmax(x.slice(1, 0, 10), 1);
  expect_same_on_any_thread_count([&] {
    seed(4);
    nn::Sequential model(nn::Linear(300, 256), relu, nn::Linear(256, 10));
    optim::Optimizer optimizer(model.parameters(), optim::Adam{},
                               {.lr = 0.01, .clip = optim::ClipByGlobalNorm{1}});
    io::DataLoader loader(x, labels, {.batch_size = 128, .seed = 4});
    for (int epoch = 0; epoch < 4; ++epoch) {
      for (const auto [inputs, targets] : loader)
        optimizer.minimize(cross_entropy(model(inputs), targets));
    }
    EXPECT_LT(cross_entropy(model(x), labels).item(), 0.1);
    return model.parameters();
  });
}

void expect_spread(const Variable& values, double center, double stddev, bool is_uniform) {
  const Variable offsets = values - center;
  EXPECT_NEAR(mean(offsets).item(), 0, 0.02 * stddev);
  EXPECT_NEAR(std::sqrt(mean(offsets * offsets).item()), stddev, 0.02 * stddev);
  EXPECT_EQ(std::sqrt(max(offsets * offsets).item()) <= 1.7321 * stddev, is_uniform);
}

TEST(Init, HasTheStatedSpread) {
  seed(0);
  const Shape shape{300, 50, 2, 2};  // fan_in 200, fan_out 1200
  expect_spread(nn::init::uniform(shape, 1, 7), 4, std::numbers::sqrt3, true);
  expect_spread(nn::init::normal(shape, -1, 2, DType::f64), -1, 2, false);
  expect_spread(nn::init::xavier_uniform(shape), 0, std::sqrt(2.0 / 1400), true);
  expect_spread(nn::init::xavier_normal(shape, 3), 0, 3 * std::sqrt(2.0 / 1400), false);
  expect_spread(nn::init::kaiming_uniform(shape), 0, 0.1, true);
  expect_spread(nn::init::kaiming_normal(shape), 0, 0.1, false);
  expect_spread(nn::Linear(400, 200).weight(), 0, 0.05 / std::numbers::sqrt3, true);
  EXPECT_EQ(nn::init::kaiming_normal({3, 0}, 1, DType::bf16).dtype(), DType::bf16);
}

TEST(Init, RefusesBadArguments) {
  EXPECT_ERROR(nn::init::xavier_uniform({3}), "xavier_uniform", "[3]", "two axes");
  EXPECT_ERROR(nn::init::uniform({3}, 1, 0), "1 and 0");
  EXPECT_ERROR(nn::init::normal({3}, 0, -1), "-1");
  EXPECT_ERROR(nn::init::normal({3}, 0, 1, DType::i32), "i32");
}

}  // namespace
}  // namespace reel::test
