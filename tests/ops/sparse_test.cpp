#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

TEST(SparseOps, ThoseThatKeepZeroAtZeroStaySparseAndSeeRepeatsMerged) {
  const Variable x = column_rows(1'000'000'000'000, {5, 2, 5}, {3, -1, 4});
  const Variable y = column_rows(1'000'000'000'000, {9, 5}, {1, 2});
  EXPECT_TRUE(has_rows(2 * x, {2, 5}, {-2, 14}));
  EXPECT_TRUE(has_rows(x / 2, {2, 5}, {-0.5, 3.5}));
  EXPECT_TRUE(has_rows(-x, {2, 5}, {1, -7}));
  EXPECT_TRUE(has_rows(clamp(x, -0.5, 5), {2, 5}, {-0.5, 5}));
  EXPECT_TRUE(has_rows(pow(x, 2), {2, 5}, {1, 49}));
  EXPECT_TRUE(has_rows(x + y, {2, 5, 9}, {-1, 9, 1}));
  EXPECT_TRUE(has_rows(x * y, {2, 5, 9}, {0, 14, 0}));
  EXPECT_TRUE(has_rows(tensor({2}) * x / max(x), {2, 5}, {-2.0 / 7, 2}));
  EXPECT_TRUE(has_rows(cast(clone(y), DType::f16), {9, 5}, {1, 2}));
  EXPECT_TRUE(near(norm(x), {std::sqrt(50)}));
  EXPECT_TRUE(near(mean(x), {6e-12}));
}

TEST(SparseOps, ReductionsMatchThoseOfTheDenseTensor) {
  const Tensor negative = (-iota({3, 2, 2}) - 1).value();
  const Variables inputs{SelectedRows(4, ids({3, 1, 3}), negative),
                         SelectedRows(3, ids({2, 0, 1}), negative),
                         SelectedRows(2, ids({}), Tensor::zeros({0, 2, 2}))};
  for (const auto reduce : {sum, mean, max, norm}) {
    for (const Axes& axes : {Axes(), Axes(0), Axes(1), Axes({0, 2}), Axes({1, 2})}) {
      for (const Variable& x : inputs) {
        for (const bool keepdim : {false, true}) {
          const Variable expected = reduce(to_dense(x), axes, keepdim);
          EXPECT_EQ(reduce(x, axes, keepdim).value().shape(), expected.shape());
          EXPECT_TRUE(near(reduce(x, axes, keepdim), values_of(expected)));
        }
      }
    }
  }
}

TEST(SparseOps, APenaltyOnASparseGradientHasASparseGradient) {
  const Variable table = parameter(tensor({1, 2, 3}, {3, 1}));
  const Variable rows = embedding(table, ids({2, 0, 2}), {.sparse = true});
  const Variable slope = grad({sum(rows * rows)}, {table}, {.create_graph = true})[0];
  EXPECT_TRUE(has_rows(slope, {0, 2}, {2, 12}));
  sum(pow(slope, 2)).backward();  // 4 a^2 + 16 c^2
  EXPECT_TRUE(has_rows(table.grad(), {0, 2}, {8, 96}));
}

TEST(SparseOps, OthersSayThatTheyNeedToDense) {
  const Variable x = column_rows(2, {1}, {3});
  const Variable dense = Tensor::ones({2, 1});
  EXPECT_ERROR(exp(x), "exp", "put 1", "to_dense");
  EXPECT_ERROR(x + 1, "add", "to_dense");
  EXPECT_ERROR(1 / x, "div", "to_dense");
  EXPECT_ERROR(x * kInf, "mul", "to_dense");
  EXPECT_ERROR(x / x, "div", "to_dense");
  EXPECT_ERROR(clamp(x, 1, 2), "clamp", "to_dense");
  EXPECT_ERROR(dense + x, "add", "input 1", "to_dense");
  EXPECT_ERROR(x + tensor({0}), "add", "to_dense");
  EXPECT_ERROR(tensor({1}) / x, "div", "to_dense");
  EXPECT_ERROR(x + column_rows(3, {1}, {3}), "[2, 1]", "[3, 1]", "to_dense");
  EXPECT_ERROR(matmul(x, tensor({1})), "matmul", "to_dense");
  EXPECT_ERROR(linear(dense, x), "linear", "to_dense");
  EXPECT_ERROR(softmax(x, 0), "softmax", "to_dense");
  EXPECT_ERROR(reshape(x, {2}), "reshape", "to_dense");
  EXPECT_ERROR(concat({x}, 0), "concat", "to_dense");
  EXPECT_ERROR(argmax(x), "argmax", "to_dense");
  EXPECT_ERROR(mse_loss(dense, x), "mse_loss", "to_dense");
  EXPECT_ERROR(cast(x, DType::i32), "cast", "to_dense");
  EXPECT_ERROR(x.value(), "to_dense");
  EXPECT_ERROR(dense.selected_rows(), "is dense");
}

TEST(Norm, NeitherOverflowsNorUnderflowsAndIsFlatAtZero) {
  for (const auto& [dtype, unit] : {std::pair(DType::f32, 1e30),
                                    {DType::f32, 1e-30},
                                    {DType::f64, 1e300},
                                    {DType::f64, 1e-300}}) {
    const Variable x = parameter(tensor({3 * unit, -4 * unit, 0, 0}, {2, 2}, dtype));
    EXPECT_TRUE(near(norm(x), {5 * unit}));
    EXPECT_TRUE(near(norm(x, 1), {5 * unit, 0}));
    EXPECT_TRUE(near(grad({sum(norm(x, 1))}, {x})[0], {0.6, -0.8, 0, 0}));
  }
  EXPECT_TRUE(near(norm(tensor({1, -kInf, kNaN, kInf}, {2, 2}), 1), {kInf, kNaN}));
  const Variable zero = param({0, 0});
  norm(zero).backward();
  EXPECT_TRUE(near(zero.grad(), {0, 0}));
}

}  // namespace
}  // namespace reel::test
