// What the op table cannot show of roundings, special functions and activations.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

// Of both signs and many sizes, as the dtype holds them.
Values spread_numbers(uint64_t seed, double decades, DType dtype) {
  Generator generator(seed);
  const Variable sizes = pow(10, decades * (2 * generator.rand({400}, DType::f64) - 1));
  return values_of(cast(generator.randn({400}, DType::f64) * sizes, dtype));
}

Values each_of(Values values, double (*function)(double)) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

void for_each_width(const std::function<void(DType dtype, double epsilon)>& body) {
  for_each_instruction_set([&] {
    body(DType::f32, 0x1p-23);
    body(DType::f64, 0x1p-52);
  });
}

TEST(Rounding, HasTheBitsOfTheCLibrary) {
  for_each_width([](DType dtype, double epsilon) {
    Values x = spread_numbers(1, 20, dtype);
    x.insert(x.end(), {0., -0., 0.5, -0.5, 1.5, 2.5, -2.5, -0.75, 0.5 - epsilon / 4,
                       1 / epsilon - 0.5, 1 / epsilon + 1, -1 / epsilon - 1, kInf, -kInf});
    const auto expected = [&](double (*exact)(double)) { return tensor(each_of(x, exact), dtype); };
    EXPECT_TRUE(same_bits(floor(tensor(x, dtype)), expected(std::floor)));
    EXPECT_TRUE(same_bits(ceil(tensor(x, dtype)), expected(std::ceil)));
    EXPECT_TRUE(same_bits(round(tensor(x, dtype)), expected(std::nearbyint)));
  });
}

TEST(Rounding, TakesIntegersAndSelectedRows) {
  const Tensor x = ids({INT64_MIN, -3, 0, INT64_MAX});
  for (const auto op : {reel::floor, reel::ceil, reel::round}) EXPECT_TRUE(same_bits(op(x), x));
  EXPECT_TRUE(same_bits(sign(x), ids({-1, -1, 0, 1})));
  EXPECT_TRUE(near(sign(tensor({0, 200}, DType::u8)), {0, 1}));
  EXPECT_TRUE(has_rows(ceil(column_rows(4, {1, 3}, {0.5, -1.5})), {1, 3}, {1, -1}));
  EXPECT_ERROR(floor(x > 0), "floor: ");
}

TEST(Remainder, IsExactForAnyQuotient) {
  for_each_width([](DType dtype, double /*epsilon*/) {
    for (const double decades : {1., 2., 6., 30.}) {
      const Values a = spread_numbers(2, decades, dtype);
      const Values b = spread_numbers(3, decades, dtype);
      Values expected(a.size());
      for (size_t i = 0; i < a.size(); ++i) {
        expected[i] = std::fmod(a[i], b[i]);
        if (expected[i] != 0 && (a[i] < 0) != (b[i] < 0)) expected[i] += b[i];
      }
      EXPECT_TRUE(
          same_bits(remainder(tensor(a, dtype), tensor(b, dtype)), tensor(expected, dtype)));
    }
  });
}

TEST(Remainder, OfIntegersIsPythons) {
  for (const DType dtype : {DType::i8, DType::i32, DType::i64}) {
    const Tensor a = ids({7, -7, 7, -7, 6, -128}).to(dtype);
    EXPECT_TRUE(near(remainder(a, ids({3, 3, -3, -3, -3, -1}).to(dtype)), {1, 2, -2, -1, 0, 0}));
    EXPECT_TRUE(near(remainder(a, 5), {2, 3, 2, 3, 1, 2}));
    EXPECT_TRUE(near(remainder(-9, a), {5, -2, 5, -2, 3, -9}));
  }
  EXPECT_TRUE(same_bits(remainder(ids({INT64_MIN, INT64_MAX}), ids({-1, 10})), ids({0, 7})));
  EXPECT_TRUE(near(remainder(tensor({254}, DType::u8), 255), {254}));
  EXPECT_ERROR(remainder(ids({1}), 0), "remainder: a divisor of i64 values is 0");
  EXPECT_ERROR(remainder(1, ids({2, 0})), "remainder: a divisor of i64 values is 0");
  EXPECT_ERROR(remainder(tensor({1}, DType::u8), 300), "remainder: ", "300");
}

TEST(Atan2, IsTheCLibrarysInEachQuadrant) {
  for_each_width([](DType dtype, double epsilon) {
    for (const double decades : {0., 15.}) {
      Values y = spread_numbers(4, decades, dtype);
      const Values x = spread_numbers(5, decades, dtype);
      const Variable angles = atan2(tensor(y, dtype), tensor(x, dtype));
      for (size_t i = 0; i < y.size(); ++i) y[i] = std::atan2(y[i], x[i]);
      EXPECT_TRUE(near(angles, y, 4 * epsilon));
    }
  });
}

TEST(Lgamma, IsTheCLibrarys) {
  for_each_width([](DType dtype, double epsilon) {
    for (const double decades : {1., 25.}) {
      const Values x = spread_numbers(6, decades, dtype);
      EXPECT_TRUE(
          near(lgamma(tensor(x, dtype)), each_of(x, std::lgamma), 8 * epsilon, 8 * epsilon));
    }
    const Values roots{1, 2, 1 + 0x1p-20, 1 - 0x1p-20, 2 + 0x1p-20, 2 - 0x1p-20};
    EXPECT_TRUE(near(lgamma(tensor(roots, dtype)), each_of(roots, std::lgamma), 16 * epsilon));
  });
}

// The values at 1 and 1/2 are zeta's, and the recurrence leads from there to -3/2.
TEST(Lgamma, HasDerivativesOfEachOrder) {
  using std::numbers::egamma;
  constexpr double kZeta2 = 1.6449340668482264;
  constexpr double kZeta3 = 1.2020569031595943;
  constexpr double kAtHalf = -egamma - 2 * std::numbers::ln2;
  for_each_width([&](DType dtype, double epsilon) {
    const Variable x = param({1, 0.5, -1.5}, dtype);
    Variable y = lgamma(x);
    for (const Values& expected : {Values{-egamma, kAtHalf, kAtHalf + 2 + 2. / 3},
                                   {kZeta2, 3 * kZeta2, 3 * kZeta2 + 4 + 4. / 9},
                                   {-2 * kZeta3, -14 * kZeta3, -14 * kZeta3 + 16 + 16. / 27}}) {
      y = grad(sum(y), x, {.create_graph = true});
      EXPECT_TRUE(near(y, expected, 4 * epsilon, 16 * epsilon));
    }
  });
  EXPECT_TRUE(near(digamma(tensor({0, -0., -2, kInf, -kInf})), {-kInf, kInf, kNaN, kInf, kNaN}));
}

TEST(NanToNum, GivesTheEndsOfEachDtypeByDefault) {
  const Values x{kNaN, kInf, -kInf, 2};
  EXPECT_TRUE(near(nan_to_num(tensor(x, DType::f16)), {0, 65504, -65504, 2}, 0));
  for (const auto& [dtype, most] : {std::pair(DType::bf16, 0x1.fep127),
                                    {DType::f32, 0x1.fffffep127},
                                    {DType::f64, std::numeric_limits<double>::max()}})
    EXPECT_TRUE(near(nan_to_num(tensor(x, dtype)), {0, most, -most, 2}, 0));
  EXPECT_TRUE(same_bits(nan_to_num(ids({3})), ids({3})));
  EXPECT_ERROR(nan_to_num(tensor(x, DType::f16), 1e6), "nan_to_num: ", "f16");
}

TEST(Lerp, ReachesBothEndsExactly) {
  const Tensor start = tensor({1e8, 0.1});
  const Tensor end = tensor({0.1, 1e8});
  for (const double weight : {0, 1}) {
    EXPECT_TRUE(same_bits(lerp(start, end, weight), weight == 0 ? start : end));
    EXPECT_TRUE(same_bits(lerp(start, end, tensor({weight})), weight == 0 ? start : end));
  }
}

TEST(FurtherActivations, StayFiniteFarOut) {
  const Variable x = param({-1e30, -200, 50, 3e38});
  EXPECT_TRUE(near(logsigmoid(x), {-1e30, -200, -std::exp(-50.), 0}));
  EXPECT_TRUE(near(hardswish(x), {0, 0, 50, 3e38}));
  const Variable slope = grad(sum(elu(x)), x, {.create_graph = true});
  EXPECT_TRUE(near(grad(sum(slope), x), {0, 0, 0, 0}));
}

TEST(FurtherActivations, WorkInsideAFormula) {
  const Variable x = Tensor::randn({2, 3, 4});
  const Variable slopes = param({0.5, -1, 2});
  const auto formula = [](const auto& a, const auto& b) { return prelu(glu(a), b); };
  const Variable fused = fuse(formula)(x, slopes);
  EXPECT_TRUE(same_bits(fused, formula(x, slopes)));
  EXPECT_TRUE(near(grad(sum(fused), slopes), values_of(sum(minimum(glu(x), 0), {0, 2})), 1e-5));
  EXPECT_ERROR(fuse([](auto a) { return glu(a * 2); })(x), "glu: ", "whole input");
  EXPECT_ERROR(fuse([](auto a, auto b) { return prelu(a, -b); })(x, slopes), "prelu: ", "input");
}

TEST(FurtherActivations, RefuseShapesThatDoNotFit) {
  const Tensor x = Tensor::ones({2, 3, 4});
  EXPECT_ERROR(glu(x, 1), "glu: the input is [2, 3, 4]; axis 1 must have an even size");
  EXPECT_ERROR(prelu(x, Tensor::ones({4})), "prelu: ", "[4]", "[3]");
  EXPECT_ERROR(nn::PReLU(0), "PReLU: num_parameters is 0");
}

TEST(FurtherActivations, HaveLayers) {
  const Tensor x = tensor({-3, -1, 0, 7}, {1, 4});
  EXPECT_TRUE(near(nn::ELU(2)(x), {2 * std::expm1(-3.), 2 * std::expm1(-1.), 0, 7}));
  EXPECT_TRUE(near(nn::GLU()(x), {-1.5, -1 / (1 + std::exp(-7.))}));
  EXPECT_TRUE(near(nn::ReLU6()(x), {0, 0, 0, 6}));
  EXPECT_TRUE(near(nn::Hardswish()(x), {0, -1. / 3, 0, 7}));

  nn::PReLU layer(4);
  const Autocast autocast;
  const Variable y = layer(x.to(DType::bf16));
  EXPECT_TRUE(same_bits(y, tensor({-0.75, -0.25, 0, 7}, {1, 4}, DType::bf16)));
  EXPECT_TRUE(same_bits(grad(sum(y), layer.weight()), tensor({-3, -1, 0, 0})));
}

// PyTorch's values and gradients.
TEST(BinaryCrossEntropyOfChances, IsBoundedAtCertainty) {
  const Variable x = param({0, 0, 1, 1});
  const Variable losses =
      binary_cross_entropy(x, tensor({0, 1, 0, 1}), {.reduction = Reduction::none});
  EXPECT_TRUE(near(losses, {0, 100, 100, 0}));
  EXPECT_TRUE(near(grad(sum(losses), x), {0, -1e12, 1e12, 0}));
}

TEST(BinaryCrossEntropyOfChances, RefusesLogitsAndSkipsWhatIsMasked) {
  const Tensor half = tensor({0.5, 0.5});
  EXPECT_ERROR(binary_cross_entropy(tensor({0.5, -2}), half),
               "binary_cross_entropy: the probability at position 1 is -2; it must be in [0, 1]");
  EXPECT_ERROR(binary_cross_entropy(half, tensor({2, 0})), "the target at position 0 is 2");

  const Variable x = param({0.5, kNaN, 0.5, kInf});
  const Variable target = param({1, 1, kNaN, 0});
  const Variable loss = binary_cross_entropy(x, target, {tensor({1, 0, 0, 0}), Reduction::sum});
  EXPECT_TRUE(near(loss, {std::numbers::ln2}));
  loss.backward();
  EXPECT_TRUE(near(x.grad(), {-2, 0, 0, 0}));
  EXPECT_TRUE(near(target.grad(), {0, 0, 0, 0}));
}

}  // namespace
}  // namespace reel::test
