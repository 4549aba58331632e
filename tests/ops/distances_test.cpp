#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

Variable drawn_points(const Shape& shape, uint64_t seed, DType dtype = DType::f32) {
  Variable points = Generator(seed).randn(shape).to(dtype);
  points.set_stop_gradient(false);
  return points;
}

Variables with_point_gradients(const Variable& distances, const Variable& a, const Variable& b) {
  const Tensor seed = Generator(3).randn(distances.shape()).to(distances.dtype());
  Variables all = grad({distances}, {a, b}, {.seeds = {seed}});
  all.push_back(distances);
  return all;
}

void expect_cdist_by_definition(const Shape& of_a, const Shape& of_b, double p) {
  const Variable a = drawn_points(of_a, 1);
  const Variable b = drawn_points(of_b, 2);
  const Variable apart = unsqueeze(cast(a, DType::f64), -2) - unsqueeze(cast(b, DType::f64), -3);
  const Variables expected = with_point_gradients(vector_norm(apart, p, -1), a, b);
  for_each_instruction_set([&] {
    const Variables actual = with_point_gradients(cdist(a, b, p), a, b);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-5, 1e-4)) << i;
  });
}

// Each of the sizes in turn is more than a kernel takes at once.
TEST(Cdist, IsTheNormOfEachDifference) {
  expect_cdist_by_definition({2, 70, 3}, {2, 19, 3}, 2);
  expect_cdist_by_definition({9, 5}, {270, 5}, 2);
  expect_cdist_by_definition({7, 300}, {3, 300}, 2);
}

TEST(Cdist, OfAnotherOrderGoesInParts) {
  SKIP_ON_A_GPU();
  expect_cdist_by_definition({40, 128}, {128, 128}, 1);
}

TEST(Cdist, KeepsTheDigitsOfNearPoints) {
  const Variable a = param({1000, -3000, 1000 + 0x3p-12, -3000 + 0x4p-12});
  const Variable points = reshape(a, {2, 2});
  const Variable distances = cdist(points, points);
  EXPECT_TRUE(near(distances, {0, 0x5p-12, 0x5p-12, 0}, 0));
  for (const bool create_graph : {false, true}) {
    EXPECT_TRUE(near(grad(sum(distances), a, {.retain_graph = true, .create_graph = create_graph}),
                     {-1.2, -1.6, 1.2, 1.6}));
  }
}

TEST(Cdist, OfOrderZeroCounts) {
  EXPECT_TRUE(
      near(cdist(tensor({1, 2, 3}, {1, 3}), tensor({1, 0, 9, 1, 2, 3}, {2, 3}), 0), {2, 0}));
  EXPECT_TRUE(near(cdist(tensor({kNaN, kInf}, {1, 2}), tensor({1, kInf}, {1, 2}), 0), {1}));
}

TEST(Cdist, IsTheSameOnAnyThreadCount) {
  SKIP_ON_A_GPU();
  const Variable a = drawn_points({200, 20}, 1);
  const Variable b = drawn_points({300, 20}, 2);
  expect_same_on_any_thread_count([&] { return with_point_gradients(cdist(a, b), a, b); });
}

TEST(Cdist, RefusesPointsThatDoNotFit) {
  const Tensor x = Tensor::ones({2, 3});
  EXPECT_ERROR(cdist(x, Tensor::ones({2, 4})), "cdist: the points are [2, 3] and [2, 4]");
  EXPECT_ERROR(cdist(x, Tensor::ones({3})), "cdist: the points are [2, 3] and [3]");
  EXPECT_ERROR(cdist(x, x, -1), "cdist: p is -1");
}

TEST(Directions, NeitherOverflowNorDivideByZero) {
  const Tensor halves = tensor({45000, 60000, 0, 0}, {2, 2}, DType::f16);
  EXPECT_TRUE(near(normalize(halves), {0.6, 0.8, 0, 0}, 1e-3));
  EXPECT_TRUE(near(cosine_similarity(halves, halves), {1, 0}));
  EXPECT_TRUE(near(cosine_similarity(tensor({3e30, 4e30}), tensor({4e30, 3e30}), 0), {0.96}));
}

TEST(Directions, AndDistancesAreF32UnderAutocast) {
  const Variable a = drawn_points({3, 4}, 1, DType::bf16);
  const Variable b = drawn_points({3, 4}, 2);
  const auto all = [&](const Variable& x) {
    return Variables{normalize(x), cosine_similarity(x, b), cdist(x, b), cdist(x, b, 1)};
  };
  const Variables expected = all(cast(a, DType::f32));
  const Autocast autocast;
  const Variables actual = all(a);
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
}

}  // namespace
}  // namespace reel::test
