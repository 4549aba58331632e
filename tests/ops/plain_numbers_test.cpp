// Plain numbers that meet tensors keep their value, or are refused.

#include <reel/backend/cpu/float_mode.h>

#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

constexpr int64_t kWide = 6364136223846793005;

Ids integers_of(const Variable& x) { return x.value().to_vector<int64_t>(); }

TEST(PlainNumbers, KeepAllDigitsOfAnInteger) {
  const Variable one = ids({1});
  const Tensor yes = one == 1;
  for (const Variable& each :
       Variables{one * kWide, kWide * one, one + (kWide - 1), (kWide + 1) - one,
                 maximum(one, kWide), clamp(one, kWide, kWide), minimum(ids({INT64_MAX}), kWide),
                 where(yes, kWide, one), where(~yes, one, kWide), masked_fill(one, yes, kWide),
                 pad(one, {1, -1}, {.value = kWide}), Tensor::full({1}, kWide, DType::i64)}) {
    EXPECT_EQ(each.value().item<int64_t>(), kWide);
  }
  one *= kWide;
  one += 1;
  EXPECT_EQ(integers_of(one), Ids{kWide + 1});
  in_place::fill(one, kWide - 1);
  EXPECT_EQ(integers_of(one), Ids{kWide - 1});
  one.value().fill(kWide + 2);
  EXPECT_EQ(integers_of(one), Ids{kWide + 2});
  EXPECT_EQ(integers_of(ids({3}) * 0x9E3779B97F4A7C15ULL),
            Ids{static_cast<int64_t>(3 * 0x9E3779B97F4A7C15ULL)});
  EXPECT_ERROR(clamp(one, kWide + 1, kWide), "clamp", "6364136223846793006");
  EXPECT_ERROR(where(yes, kWide, 0), "where", "round 6364136223846793005", "DType::i64");
}

TEST(PlainNumbers, AreComparedExactly) {
  const Tensor x = ids({kWide - 1, kWide, kWide + 1});
  EXPECT_TRUE(near(x == kWide, {0, 1, 0}));
  EXPECT_TRUE(near(kWide < x, {0, 0, 1}));
  EXPECT_TRUE(near(ids({INT64_MAX, -1}) < 0x1p63, {1, 1}));
  EXPECT_TRUE(near(ids({INT64_MAX, -1}) == UINT64_MAX, {0, 0}));
  EXPECT_TRUE(near(tensor({0, 255}, DType::u8) == 256, {0, 0}));
  EXPECT_TRUE(near(tensor({0, 255}, DType::u8) > -1, {1, 1}));
  const Tensor halves = tensor({0, 65504, kInf}, DType::f16);
  EXPECT_TRUE(near(halves == 1e5, {0, 0, 0}));
  EXPECT_TRUE(near(halves > 1e5, {0, 0, 1}));
  EXPECT_TRUE(near(halves < 1e-10, {1, 0, 0}));
}

TEST(PlainNumbers, AreRefusedWhereADtypeCannotHoldThem) {
  const Tensor halves = tensor({1, 2}, DType::f16);
  const Tensor bytes = tensor({1, 2}, DType::u8);
  EXPECT_ERROR(masked_fill(halves, halves > 0, -1e9), "masked_fill", "-1000000000", "-65504");
  EXPECT_ERROR(where(halves > 0, 1e5, halves), "where", "f16");
  EXPECT_ERROR(pad(halves, {1, 0}, {.value = 1e5}), "pad", "f16");
  EXPECT_ERROR(maximum(halves, 1e5), "maximum", "f16");
  EXPECT_ERROR(in_place::fill(halves, 1e5), "fill", "f16");
  EXPECT_ERROR(linspace(0, 1e5, 3, DType::f16), "linspace", "f16");
  EXPECT_ERROR(Tensor::full({1}, 1e39), "full", "f32");
  EXPECT_ERROR(Tensor::full({1}, UINT64_MAX, DType::i64), "full", "18446744073709551615");
  for (const double number : {256.0, -1.0, kInf})
    EXPECT_ERROR(bytes.fill(number), "fill", "an integer from 0 to 255");
  EXPECT_ERROR(in_place::fill(bytes, 0.5), "fill", "0.5");
  EXPECT_ERROR(in_place::clamp(bytes, 2, 2.5), "clamp", "2.5");
  EXPECT_TRUE(near(halves, {1, 2}));
  EXPECT_TRUE(near(bytes, {1, 2}));
  EXPECT_TRUE(near(softmax(masked_fill(halves, halves > 0, -65504), 0), {0.5, 0.5}));
  EXPECT_TRUE(near(masked_fill(halves, halves > 1, -kInf), {1, -kInf}));

  EXPECT_ERROR(ids({kWide}).item<int>(), "item", "6364136223846793005", "2147483647");
  EXPECT_ERROR(ids({-1}).item<size_t>(), "item", "-1");
  EXPECT_ERROR(tensor({0.5}).item<int64_t>(), "item", "0.5");
}

TEST(PlainNumbers, MayLieOutsideTheRangeOfFloats) {
  for (const bool create_graph : {false, true}) {
    const Variable x = param({0x1p-10}, DType::f16);
    EXPECT_TRUE(near(x * 0x1p17, {128}));
    const GradOptions options{.create_graph = create_graph, .seeds = {x.detach()}};
    EXPECT_TRUE(near(grad(x * 0x1p17, x, options), {128}));
  }
  const Variable y = param({0, 1e-10});
  EXPECT_TRUE(near(y * 1e40, {0, 1e30}));
  EXPECT_TRUE(near(1e-40 / slice(y, 0, 1, 2), {1e-30}));
  EXPECT_TRUE(near(grad(y / 1e-45, y, {.seeds = {y.detach()}}), {0, 1e35}));
  const Variable z = tensor({1e30});
  z *= 1e-50;
  EXPECT_TRUE(near(z, {1e-20}));
  EXPECT_TRUE(near(clamp(tensor({-kInf, 1, kInf}, DType::f16), -1e9, 1e9), {-65504, 1, 65504}));
}

TEST(Integers, AreBoundedWithoutACast) {
  const Tensor x = ids({-kWide, 0, kWide});
  EXPECT_EQ(integers_of(abs(x)), (Ids{kWide, 0, kWide}));
  EXPECT_EQ(integers_of(relu(x)), (Ids{0, 0, kWide}));
  EXPECT_EQ(integers_of(clamp(x, 1 - kWide, kInf)), (Ids{1 - kWide, 0, kWide}));
  EXPECT_EQ(integers_of(minimum(x, ids({1}))), (Ids{-kWide, 0, 1}));
  EXPECT_EQ(integers_of(maximum(x, ids({1}))), (Ids{1, 1, kWide}));
  const Tensor bytes = tensor({0, 200}, DType::u8);
  EXPECT_TRUE(same_bits(clamp(bytes, -1, 300), bytes));
  EXPECT_ERROR(maximum(bytes, 300), "maximum", "300", "u8");
  EXPECT_ERROR(minimum(bytes, -1), "minimum", "-1", "u8");
  in_place::clamp(bytes, 1, 100);
  EXPECT_TRUE(near(bytes, {1, 100}));
}

TEST(FloorDivide, RoundsDownAsPythonDoes) {
  for (const DType dtype : {DType::i32, DType::i64, DType::f16, DType::f32, DType::f64}) {
    const Tensor a = tensor({7, -7, 7, -7, 6, 0}, dtype);
    const Variable quotients = floor_divide(a, tensor({2, 2, -2, -2, -3, -3}, dtype));
    EXPECT_EQ(quotients.dtype(), dtype);
    EXPECT_TRUE(near(quotients, {3, -4, -4, 3, -2, 0}));
  }
  EXPECT_EQ(integers_of(floor_divide(ids({kWide}), 10)), Ids{kWide / 10});
  EXPECT_EQ(integers_of(floor_divide(ids({INT64_MIN}), -1)), Ids{INT64_MIN});
  EXPECT_TRUE(near(floor_divide(tensor({255}, DType::u8), 256), {0}));
  EXPECT_TRUE(near(floor_divide(tensor({1}, DType::f64), 0.1), {9}));
  EXPECT_ERROR(floor_divide(ids({1}), 0), "floor_divide", "is 0");
  EXPECT_ERROR(floor_divide(ids({1}), ids({1, 0})), "floor_divide", "is 0");
  EXPECT_ERROR(floor_divide(ids({1}), 0.5), "floor_divide", "0.5");
}

TEST(MixedDtypes, AreNotToldToCastAwayTheirValues) {
  EXPECT_ERROR(ids({3}) * tensor({0.5}), "cast both to f32");
  EXPECT_ERROR(tensor({1}, DType::f16) + tensor({1}, DType::bf16), "cast both to f32");
  EXPECT_ERROR(tensor({1}) + tensor({1}, DType::boolean), "masked_fill");
}

TEST(Initializers, StayWithinTheirBoundsAfterRounding) {
  seed(1);
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    for (const auto& [low, high] :
         {std::pair(0.0, 1.0), {-1.0, 0.0}, {-0.3, 0.3}, {1024.0, 1033.0}}) {
      const Tensor drawn = nn::init::uniform({20000}, low, high, dtype);
      EXPECT_GE(min(drawn).item(), low);
      EXPECT_LT(max(drawn).item(), high);
    }
    EXPECT_LT(max(Tensor::rand({20000}, dtype)).item(), 1);
    EXPECT_TRUE(near(nn::init::uniform({1}, 2, 2, dtype), {2}));
  }
  EXPECT_LT(max(nn::init::uniform({100}, 1, 1 + 0x1p-22)).item(), 1 + 0x1p-22);
  EXPECT_NEAR(sum(nn::init::uniform({1000}, -3e38, 3e38) > 2e38).item(), 167, 50);
  EXPECT_EQ(max(nn::init::normal({100}, 0, 6e4, DType::f16)).item(), 65504);
  EXPECT_ERROR(nn::init::uniform({1}, 0, 1e5, DType::f16), "uniform", "100000", "f16");
}

// Linking with -ffast-math puts the processor in this mode.
TEST(Halves, KeepTheirSmallestValuesWhereDenormalsAreFlushed) {
  const detail::FlushDenormals as_with_fast_math;
  const double stored = 503 * 0x1p-24;  // The nearest to 3e-5.
  const Tensor x = Tensor::full({1}, 3e-5, DType::f16);
  EXPECT_EQ(x.item(), stored);
  EXPECT_EQ(static_cast<float>(x.to_vector<Float16>()[0]), stored);
  EXPECT_TRUE(near(x.to(DType::f64), {stored}));
  EXPECT_TRUE(near(x * 2, {2 * stored}));
  EXPECT_TRUE(near(x.to(DType::boolean), {1}));
}

}  // namespace
}  // namespace reel::test
