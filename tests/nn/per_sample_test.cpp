// The expected gradients are those of an ordinary pass over each sample alone.

#include <cmath>

#include "support/layouts.h"
#include "support/methods.h"

namespace reel::test {
namespace {

using LossesOf = std::function<Variable(const Tensor& batch)>;

LossesOf squares_of(nn::Layer& model) {
  return [&model](const Tensor& x) { return sum(flatten(pow(model(x) - 0.3, 2), 1), 1); };
}

void expect_as_single_samples(nn::Module& model, const LossesOf& losses, const Tensor& x) {
  model.to(DType::f64);
  nn::PerSampleGradients samples(model);
  samples.compute([&] { return losses(x); });
  const Variables parameters = model.parameters();
  const int64_t count = x.shape()[0];
  const Values norms = values_of(samples.norms());
  const double limit = (norms[0] + norms[1]) / 2;
  Variables clipped(parameters.size(), Tensor::zeros({}, DType::f64));
  for (int64_t i = 0; i < count; ++i) {
    const Variables own = grad({sum(losses(x.slice(0, i, i + 1)))}, parameters);
    double squares = 0;
    for (size_t p = 0; p < own.size(); ++p) {
      EXPECT_TRUE(agree(select(samples.of(parameters[p]), 0, i), to_dense(own[p]))) << p;
      squares += std::pow(norm(own[p]).item(), 2);
    }
    EXPECT_NEAR(norms[i], std::sqrt(squares), 1e-12 * norms[i]);
    const double factor = std::min(1.0, limit / std::sqrt(squares)) / static_cast<double>(count);
    for (size_t p = 0; p < own.size(); ++p) clipped[p] = clipped[p] + to_dense(own[p]) * factor;
  }
  EXPECT_FALSE(parameters[0].grad().defined());
  samples.backward_clipped({.max_norm = limit});
  for (size_t p = 0; p < parameters.size(); ++p)
    EXPECT_TRUE(agree(to_dense(parameters[p].grad()), clipped[p])) << p;
}

TEST(PerSample, LinearAndNormLayers) {
  for (const Shape& shape : {Shape{4, 12}, Shape{3, 2, 12}, Shape{3, 5, 4, 12}}) {
    const auto rectified = [](const Variable& x) { return in_place::relu(x), x; };
    nn::Sequential model(nn::Linear(12, 16), rectified, nn::LayerNorm(16), nn::Linear(16, 9),
                         nn::RMSNorm(9));
    model[0].register_forward_hook([](const Variable&, const Variable& y) { return y * 3; });
    expect_as_single_samples(model, squares_of(model), Tensor::randn(shape, DType::f64));
  }
}

TEST(PerSample, Convolutions) {
  nn::Sequential model(nn::Conv2d(2, 4, 3, {.stride = 2, .padding = 1, .groups = 2}),
                       nn::GroupNorm(2, 4), nn::ConvTranspose2d(4, 3, 2), nn::BatchNorm(3));
  model.eval();
  expect_as_single_samples(model, squares_of(model), Tensor::randn({3, 2, 6, 5}, DType::f64));
}

TEST(PerSample, RunsNoHookOfAParameter) {
  nn::Conv1d layer(2, 2, 2);
  int calls = 0;
  layer.weight().register_hook([&](const Variable& /*grad*/) { ++calls; });
  nn::PerSampleGradients samples(layer);
  samples.compute([&] { return squares_of(layer)(Tensor::randn({3, 2, 4})); });
  samples.backward_clipped();
  EXPECT_EQ(calls, 1);
}

TEST(PerSample, ANormThatOverflowsIsNotDropped) {
  nn::Linear layer(1, 1);
  nn::PerSampleGradients samples(layer);
  samples.compute([&] { return sum(layer(tensor({1e30, 1}, {2, 1})), 1); });
  samples.backward_clipped();
  EXPECT_TRUE(near(layer.weight().grad(), {kNaN}));
}

TEST(PerSample, RefusesBatchStatisticsInEveryBatch) {
  nn::Sequential model(nn::Linear(3, 3), nn::BatchNorm(3, {.affine = false}));
  nn::PerSampleGradients samples(model);
  const auto losses = [&] { return squares_of(model)(Tensor::randn({4, 3})); };
  model.eval();
  samples.compute(losses);
  model.train();
  EXPECT_ERROR(samples.norms(), "has been changed");
  EXPECT_ERROR(samples.compute(losses), "stay apart");

  nn::BatchNorm untracked(3, {.track_running_stats = false});
  untracked.eval();
  EXPECT_ERROR(nn::PerSampleGradients(untracked).compute(
                   [&] { return squares_of(untracked)(Tensor::randn({4, 3})); }),
               "over the batch");
}

TEST(PerSample, EmbeddingsWithRepeatsAndPadding) {
  for (const bool sparse : {false, true}) {
    nn::Embedding table(40, 4, {.sparse = sparse, .padding_id = -1});
    expect_as_single_samples(table, squares_of(table),
                             ids({3, 3, 39, 7, 1, 3, 39, 39, 2}).reshape({3, 3}));
  }
}

struct TiedAndRepeated : nn::Layer {
  Variable forward(const Variable& x) override { return head(tanh(inner(tanh(inner(table(x)))))); }

  nn::Embedding& table = add_module("table", nn::Embedding(6, 4));
  nn::Linear& inner = add_module("inner", nn::Linear(4, 4));
  nn::Linear& head = add_module("head", nn::Linear(table.weight()));
};

TEST(PerSample, SharedParameters) {
  TiedAndRepeated model;
  expect_as_single_samples(model, squares_of(model), ids({0, 1, 1, 5, 2, 2}).reshape({3, 2}));
}

TEST(PerSample, UnderAutocast) {
  nn::Sequential model(nn::Linear(8, 8), nn::LayerNorm(8), nn::Linear(8, 3));
  const Tensor x = Tensor::randn({4, 8});
  nn::PerSampleGradients samples(model);
  samples.compute([&] { return squares_of(model)(x); });
  const Values expected = values_of(samples.norms());
  const Autocast precision(DType::bf16);
  samples.compute([&] { return squares_of(model)(x); });
  EXPECT_EQ(samples.norms().dtype(), DType::f32);
  EXPECT_TRUE(near(samples.norms(), expected, 0.05));
}

TEST(PerSample, NoiseHasTheStatedDeviation) {
  nn::Linear layer(100, 100);
  nn::PerSampleGradients samples(layer);
  samples.compute([&] { return sum(layer(Tensor::zeros({2, 100})), 1); });
  Generator generator(1);
  samples.backward_clipped(
      {.max_norm = 3, .noise_multiplier = 2, .batch_size = 4, .generator = &generator});
  EXPECT_NEAR(stddev(layer.weight().grad()).item(), 3 * 2 / 4.0, 0.05);
}

TEST(PerSample, NormsDoNotHoldEachGradient) {
  nn::Linear layer(256, 256);
  nn::PerSampleGradients samples(layer);
  samples.compute([&] { return squares_of(layer)(Tensor::randn({64, 256})); });
  EXPECT_LT(bytes_needed_by([&] { samples.norms(); }), sizeof(float) * 256 * 256);
}

TEST(PerSample, RefusesWhatItCannotFollow) {
  nn::Sequential model(nn::Linear(3, 3));
  const Tensor x = Tensor::randn({3, 3, 3});
  const Variable weight = model.parameters()[0];
  const auto compute = [&](const std::function<Variable()>& losses) {
    nn::PerSampleGradients(model).compute(losses);
  };
  EXPECT_ERROR(compute([&] { return sum(model(x)); }), "PerSampleGradients", "Reduction::none");
  EXPECT_ERROR(compute([&] { return sum(linear(model(x), weight), {1, 2}); }), "linear",
               "0.weight");
  EXPECT_ERROR(compute([&] { return sum(reshape(model(flatten(x, 0, 1)), {3, 9}), 1); }), "[9, 3]");
  EXPECT_ERROR(compute([&] { return sum(model(transpose(x, 0, 1)), {0, 2}); }), "stay apart");
  EXPECT_ERROR(compute([&] { return sum(x, {1, 2}); }), "no trainable parameter");
  model.append(nn::BatchNorm(3));
  EXPECT_ERROR(compute([&] { return squares_of(model)(x); }), "batch_norm", "over the batch");
  model[1].freeze();
  EXPECT_ERROR(compute([&] { return squares_of(model)(x); }), "stay apart");
}

TEST(PerSample, RefusesCallsOutOfOrder) {
  nn::Linear layer(3, 2);
  nn::PerSampleGradients samples(layer);
  EXPECT_ERROR(samples.norms(), "compute first");
  const Tensor x = Tensor::randn({4, 3});
  samples.compute([&] { return squares_of(layer)(x); });
  EXPECT_ERROR(samples.of(x), "not a trainable parameter");
  EXPECT_ERROR(samples.backward_clipped({.max_norm = 0}), "max_norm 0");
  x.fill(0);
  EXPECT_ERROR(samples.of(layer.weight()), "has been changed");
}

}  // namespace
}  // namespace reel::test
