#include "support/layouts.h"

namespace reel::test {
namespace {

TEST(Repeats, ReachEveryAxisOfTheLargestRank) {
  const Variable x = leaf_on(iota({2, 1, 2, 1, 2, 1, 2, 2}));
  const std::vector<int64_t> times{2, 2, 1, 3, 2, 2, 1, 2};
  Variable expected = x;
  for (int axis = 0; axis < kMaxRank; ++axis)
    expected = concat(Variables(times[axis], expected), axis);
  EXPECT_TRUE(same_bits(repeat(x, times), expected));
  EXPECT_TRUE(near(grad(sum(tile(x, times)), x), Values(32, 96), 0));
  EXPECT_TRUE(same_bits(repeat_interleave(x, 2, 6), index_select(x, 6, ids({0, 0, 1, 1}))));
}

TEST(Repeats, TakeCountsOfAnyIntegerDTypeAndZero) {
  const Tensor x = ids({7, 8, 9});
  EXPECT_TRUE(same_bits(repeat_interleave(x, ids({2, 0, 1}).to(DType::u8)), ids({7, 7, 9})));
  EXPECT_TRUE(same_bits(repeat_interleave(x, ids({2})), ids({7, 7, 8, 8, 9, 9})));
  EXPECT_EQ(repeat_interleave(x, ids({0, 0, 0})).shape(), Shape{0});
  EXPECT_EQ(repeat(x, {0, 2}).shape(), (Shape{0, 6}));
}

TEST(Repeats, RefuseBadCounts) {
  const Tensor x = iota({2, 3});
  EXPECT_ERROR(repeat(x, {2}), "repeat: got 1 counts", "tile");
  EXPECT_ERROR(tile(x, {-1}), "tile", "negative");
  EXPECT_ERROR(repeat(x, {int64_t{1} << 40, int64_t{1} << 40}), "repeat", "too large");
  EXPECT_ERROR(repeat_interleave(x, ids({1, 2}), 1), "repeat_interleave", "[2]", "[2, 3]");
  EXPECT_ERROR(repeat_interleave(x, ids({1, -2}), 0), "repeat_interleave", "-2");
  EXPECT_ERROR(repeat_interleave(x, ids({1, INT64_MAX}), 0), "repeat_interleave", "2^59");
  EXPECT_ERROR(repeat_interleave(x, tensor({1, 2}), 0), "repeat_interleave", "integers");
}

TEST(ShapeOps, ThatMoveNothingStillGiveMemoryOfTheirOwn) {
  const Variable x = leaf_on(iota({1, 2, 2}));
  for (const Variable& y : {repeat(x, {1, 1, 1}), repeat_interleave(x, 1), roll(x, 0),
                            roll(x, 2, 1), unfold(x, 1), pixel_shuffle(x, 1), diff(x, 0),
                            median(x, 0).values, einsum("ijk,", {x, Tensor::ones({})})}) {
    y *= 2;
    EXPECT_TRUE(near(x, {0, 1, 2, 3}, 0));
    EXPECT_TRUE(near(grad(sum(y), x), {2, 2, 2, 2}, 0));
  }
}

TEST(ShapeOps, KeepChannelsLast) {
  const Tensor x = iota({2, 8, 2, 4}, DType::i16);
  const Tensor last = x.to(MemoryFormat::channels_last);
  const std::vector<std::function<Variable(const Variable&)>> ops{
      [](const Variable& v) { return pixel_shuffle(v, 2); },
      [](const Variable& v) { return pixel_unshuffle(v, 2); },
      [](const Variable& v) { return roll(v, {1, 1, -1}, {1, 2, 3}); }};
  for (const auto& op : ops) {
    EXPECT_TRUE(same_bits(op(last), op(x)));
    EXPECT_TRUE(op(last).value().is_contiguous(MemoryFormat::channels_last));
  }
}

TEST(ShapeOps, RefuseWhatDoesNotFit) {
  const Tensor x = iota({2, 3, 4});
  EXPECT_ERROR(roll(x, {1, 2}, {0}), "roll: got 2 shifts and 1 axes");
  EXPECT_ERROR(meshgrid({x}), "meshgrid", "[2, 3, 4]");
  EXPECT_ERROR(meshgrid({iota({2}), ids({1})}), "meshgrid", "i64");
  EXPECT_ERROR(unfold(x, 1, 4, 1), "unfold", "from 0 to 3");
  EXPECT_ERROR(unfold(x, 1, 2, 0), "unfold", "step");
  EXPECT_ERROR(unfold(x, 2, {.dilation = 3}), "unfold", "must fit");
  EXPECT_ERROR(pixel_shuffle(x, 2), "pixel_shuffle", "multiple of 4");
  EXPECT_ERROR(pixel_unshuffle(x, 2), "pixel_unshuffle", "height");
  EXPECT_ERROR(diagonal(x, 0, 2, -1), "diagonal", "different");
  EXPECT_ERROR(diag(x), "diag", "diag_embed");
  EXPECT_ERROR(eye(-1), "eye", "negative");
  EXPECT_ERROR(full_like(x, 1e5, DType::f16), "full_like", "f16");
  EXPECT_ERROR(outer(x, x), "outer", "vectors");
  EXPECT_ERROR(diff(x, -1), "diff", "negative");
  EXPECT_ERROR(diff(x, 1, 0, iota({2, 3, 3})), "diff", "[2, 3, 3]");
  EXPECT_ERROR(median(iota({0, 2})), "median", "empty");
  EXPECT_ERROR(median(iota({0, 2}), 0), "median", "empty");
}

TEST(ShapeOps, TakeIntegersBooleansAndExtremeSettings) {
  const Tensor x = ids({1, 4, 9, 9});
  EXPECT_TRUE(same_bits(diff(x, 2), ids({2, -5})));
  EXPECT_TRUE(same_bits(diff(x > 3), ids({1, 0, 0}).to(DType::boolean)));
  EXPECT_EQ(diff(x, INT64_MAX).shape(), Shape{0});
  EXPECT_TRUE(same_bits(roll(x, INT64_MAX, 0), ids({4, 9, 9, 1})));
  EXPECT_TRUE(same_bits(roll(x, INT64_MIN), x));
  EXPECT_TRUE(same_bits(outer(ids({1, -2}), ids({3, 4})), ids({3, 4, -6, -8}).reshape({2, 2})));
  EXPECT_TRUE(
      same_bits(eye(3, 2, DType::boolean), tensor({1, 0, 0, 1, 0, 0}, {3, 2}, DType::boolean)));
  EXPECT_EQ(eye(0).shape(), (Shape{0, 0}));
  EXPECT_EQ(diagonal(x.reshape({2, 2}), INT64_MIN).shape(), Shape{0});
  EXPECT_TRUE(same_bits(unfold(x, 0, 2, INT64_MAX), ids({1, 4}).reshape({1, 2})));
  EXPECT_EQ(unfold(x, 0, 0, 2).shape(), (Shape{3, 0}));
  EXPECT_TRUE(same_bits(unfold(Tensor::ones({}), 0, 1, 1), tensor({1})));
  EXPECT_TRUE(same_bits(full_like(x, INT64_MAX), ids(Ids(4, INT64_MAX))));
}

TEST(Diagonals, TakeWritesThatGradientsFollow) {
  const Variable x = leaf_on(iota({2, 3}));
  const Variable y = x * 1;
  diagonal(y, 1) *= 3;
  EXPECT_TRUE(near(y, {0, 3, 2, 3, 4, 15}, 0));
  EXPECT_TRUE(
      near(grad(sum(diagonal(y)) + sum(diagonal(y, 1)) + sum(y * y), x), {1, 21, 4, 6, 9, 93}, 0));
}

TEST(Unfolding, IsAViewOnlyWhereWindowsAreApart) {
  const Tensor x = iota({5});
  unfold(x, 0, 3, 1) += 10;
  unfold(x, 0, 2, 3) += 100;
  EXPECT_TRUE(near(x, {100, 101, 2, 103, 104}, 0));
}

TEST(Unfolding, SumsOverlappingGradientsOfHalvesInF32) {
  const Variable x = leaf_on(Tensor::zeros({599}, DType::bf16));
  EXPECT_EQ(select(grad(sum(unfold(x, 0, 300, 1)), x), 0, 299).item(), 300);
}

TEST(Unfolding, GivesThePatchesOfAConvolution) {
  Generator generator(1);
  const Variable x = leaf_on(generator.randn({2, 2, 9, 8}, DType::f64));
  const Tensor weight = generator.randn({1, 2, 3, 4}, DType::f64);
  for (const auto& [stride, dilation] : {std::pair(1, 1), {2, 2}, {3, 2}, {2, 3}, {4, 1}}) {
    const Variable expected = conv2d(x, weight, {}, {stride, 2, dilation});
    const Variable actual = matmul(flatten(weight), unfold(x, {3, 4}, {stride, 2, dilation}));
    EXPECT_TRUE(near(actual, values_of(expected), 1e-12, 1e-12));
    EXPECT_TRUE(near(grad(sum(actual * actual), x), values_of(grad(sum(expected * expected), x)),
                     1e-11, 1e-11));
  }
}

}  // namespace
}  // namespace reel::test
