#include <cmath>

#include "support/golden.h"
#include "support/support.h"

namespace reel::test {
namespace {

// The targets of tools/golden/vision_ops.py, with every class moved on by the blank.
Variable ctc_of_four(const Variable& log_probs, const Ids& frames, const CtcLossOptions& options,
                     bool is_padded = true) {
  Ids labels =
      is_padded ? Ids{1, 2, 2, 3, 1, -100, -100, -100, -100, 2, 2, 2} : Ids{1, 2, 2, 3, 1, 2, 2, 2};
  for (int64_t& label : labels) label = label < 0 ? label : (label + options.blank) % 4;
  return ctc_loss(log_probs, is_padded ? ids(labels).reshape({4, 3}) : ids(labels), ids(frames),
                  ids({3, 2, 0, 3}), options);
}

Variable ctc_leaf(const Tensor& values) {
  Variable leaf = values;
  leaf.set_stop_gradient(false);
  return leaf;
}

TEST(CtcLoss, MatchesPyTorch) {
  const std::map<std::string, CtcLossOptions> options{
      {"ctc_loss", {}},
      {"ctc_loss_last_blank", {3, Reduction::none}},
      {"ctc_loss_zero_infinity", {0, Reduction::sum, true}}};
  size_t count = 0;
  for (const GoldenCase& golden : read_golden("vision_ops.txt")) {
    if (!options.contains(golden.name)) continue;
    ++count;
    const CtcLossOptions& given = options.at(golden.name);
    const auto recorded = [&](const char* role) { return golden.tensors.at(role)[0]; };
    for_each_instruction_set([&] {
      for (const auto& [dtype, tolerance] :
           {std::pair(DType::f64, 1e-14), {DType::f32, 1e-6}, {DType::f16, 4e-3}}) {
        for (const bool is_plain : {true, false}) {
          const Variable x = ctc_leaf(recorded("input").to(dtype));
          const Variable log_probs =
              is_plain ? log_softmax(x, -1)
                       : transpose(clone(log_softmax(transpose(x, 0, 2), 0)), 0, 2);
          const Variable loss =
              ctc_of_four(log_probs, {6, 4, 3, given.zero_infinity ? 4 : 5}, given, is_plain);
          EXPECT_EQ(loss.dtype(), dtype);
          EXPECT_TRUE(near(loss, values_of(recorded("output")), tolerance, tolerance));
          EXPECT_TRUE(near(grad({loss}, {x}, {.seeds = {recorded("seed").to(dtype)}})[0],
                           values_of(recorded("gradient")), tolerance, tolerance));
        }
      }
    });
  }
  EXPECT_EQ(count, options.size());
}

TEST(CtcLoss, GradientIsRightForAnyScores) {
  const auto loss = [](const Variables& x) {
    return ctc_loss(x[0], ids({1, 2, 2, 1}), ids({4, 2}), ids({3, 1}), {0, Reduction::none});
  };
  EXPECT_EQ(gradcheck(loss, {ctc_leaf(Generator(1).randn({4, 2, 3}, DType::f64))}).failure, "");
}

TEST(CtcLoss, BackwardIsDifferentiableOnlyInItsSeed) {
  const Variable x = ctc_leaf(Generator(1).randn({6, 4, 4}, DType::f64));
  const Variable losses = ctc_of_four(x, {6, 4, 3, 5}, {0, Reduction::none});
  const Variable seed = ctc_leaf(Tensor::zeros({4}, DType::f64));
  const Variable slopes = grad({losses}, {x}, {.create_graph = true, .seeds = {seed}})[0];
  // Each path uses one class in each frame.
  EXPECT_TRUE(near(grad(sum(slopes), seed, {.retain_graph = true}), {-6, -4, -3, -5}, 1e-14));
  EXPECT_ERROR(grad(sum(slopes), x), "ctc_loss", "cannot be differentiated");
}

// With equal scores, L different labels have (T + L choose 2 L) alignments.
TEST(CtcLoss, StaysAccurateOverLongInputs) {
  const int64_t frames = current_device().is_cpu() ? 5000 : 60;
  const int64_t length = current_device().is_cpu() ? 20 : 35;
  const Variable x = ctc_leaf(Tensor::full({frames, length + 1}, -50));
  const Variable loss =
      ctc_loss(x, arange(1, length + 1), ids({frames}), ids({length}), {0, Reduction::none});
  EXPECT_EQ(loss.shape(), Shape{});
  const double log_paths = std::lgamma(frames + length + 1) - std::lgamma(2 * length + 1) -
                           std::lgamma(frames - length + 1);
  EXPECT_TRUE(near(loss, {50.0 * frames - log_paths}, 1e-7));
  EXPECT_TRUE(near(sum(grad(loss, x), 1), Values(frames, -1), 1e-6));
}

TEST(CtcLoss, WhatNoPathUsesCountsForNothing) {
  const Variable x = ctc_leaf(tensor({-kInf, -1, kNaN, -2, -kInf, kNaN, kNaN, kNaN, kNaN}, {3, 3}));
  const Variable loss = ctc_loss(x, ids({1}), ids({2}), ids({1}));
  EXPECT_TRUE(near(loss, {3}));
  EXPECT_TRUE(near(grad(loss, x), {0, -1, 0, -1, 0, 0, 0, 0, 0}));
}

TEST(CtcLoss, AnImpossibleTargetIsInfinite) {
  const Variable x = ctc_leaf(Tensor::zeros({2, 3, 2}));
  const Variable losses =
      ctc_loss(x, ids({1, 1, 1}), ids({2, 0, 0}), ids({2, 1, 0}), {0, Reduction::none});
  EXPECT_TRUE(near(losses, {kInf, kInf, 0}));
  EXPECT_TRUE(std::isnan(sum(grad(sum(losses), x, {.retain_graph = true})).item()));
  EXPECT_TRUE(near(grad(select(losses, 0, 2), x), Values(12, 0)));
}

TEST(CtcLoss, TakesNoSamplesAndNoFrames) {
  const Variable none = ctc_leaf(Tensor::zeros({2, 0, 2}));
  EXPECT_TRUE(near(ctc_loss(none, ids({}), ids({}), ids({}), {0, Reduction::sum}), {0}));
  const Variable x = ctc_leaf(Tensor::zeros({0, 1, 2}));
  EXPECT_EQ(grad(ctc_loss(x, ids({}), ids({0}), ids({0})), x).shape(), x.shape());
}

TEST(CtcLoss, IsF32UnderAutocast) {
  const Autocast autocast;
  EXPECT_EQ(ctc_of_four(Tensor::zeros({6, 4, 4}, DType::bf16), {6, 4, 3, 5}, {}).dtype(),
            DType::f32);
}

TEST(CtcLoss, BitsDoNotDependOnThreads) {
  SKIP_ON_A_GPU();
  const Variable x = ctc_leaf(Generator(1).randn({100, 7, 5}));
  const Tensor targets = randint(1, 5, {7, 20});
  expect_same_on_any_thread_count([&] {
    const Variable loss = ctc_loss(x, targets, arange(94, 101), arange(14, 21));
    return Variables{loss, grad(loss, x)};
  });
}

TEST(CtcLoss, RefusesBadTargets) {
  const Tensor x = Tensor::zeros({3, 1, 2});
  const Tensor one = ids({1});
  EXPECT_ERROR(ctc_loss(x, ids({0}), one, one), "ctc_loss", "label 0", "not the blank");
  EXPECT_ERROR(ctc_loss(x, ids({2}), one, one), "label 2", "2 classes");
  EXPECT_ERROR(ctc_loss(x, one, ids({4}), one), "input length of sample 0 is 4", "0 to 3");
  EXPECT_ERROR(ctc_loss(x, one, one, ids({-1})), "target length of sample 0 is -1");
  EXPECT_ERROR(ctc_loss(x, ids({1, 1}), one, one), "add up to 1");
  EXPECT_ERROR(ctc_loss(x, one, ids({1, 1}), one), "one for each sample");
  EXPECT_ERROR(ctc_loss(x, tensor({1}), one, one), "must be integers");
  EXPECT_ERROR(ctc_loss(x, one, one, one, {.blank = 2}), "the blank is 2");
  EXPECT_ERROR(ctc_loss(x, Tensor(), one, one), "ctc_loss", "undefined");
}

}  // namespace
}  // namespace reel::test
