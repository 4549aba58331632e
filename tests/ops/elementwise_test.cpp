#include <bit>
#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

// Random bit patterns reach every exponent, the denormals and NaN. The rest covers the places where
// results overflow, underflow and saturate.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> x{0,
                   Limits::denorm_min(),
                   Limits::min(),
                   1,
                   Limits::max(),
                   Limits::infinity(),
                   Limits::quiet_NaN()};
  for (const T edge : {Limits::max(), Limits::min(), Limits::denorm_min()}) {
    for (int i = -50; i <= 50; ++i) x.push_back(std::log(edge) * (1 + static_cast<T>(i) * 1e-4F));
  }
  Generator generator(7);
  for (const double unit : values_of(generator.rand({3000}, DType::f64))) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    x.push_back(std::bit_cast<T>(static_cast<Bits>(std::ldexp(unit, 8 * sizeof(T) - 1))));
    x.push_back(static_cast<T>(std::pow(unit, 4) * 800));
  }
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  return x;
}

template <class T>
void expect_accurate(Variable (*op)(const Variable&), long double (*reference)(long double), T ulps,
                     T absolute = 0) {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> x = arguments<T>();
  Values expected;
  for (const T value : x) expected.push_back(static_cast<T>(reference(value)));
  for_each_instruction_set([&] {
    const Variable y = op(Tensor::from(x, {static_cast<int64_t>(x.size())}));
    EXPECT_TRUE(
        near(y, expected, ulps * Limits::epsilon(), ulps * Limits::denorm_min() + absolute));
  });
}

template <class T>
class Accuracy : public testing::Test {};
using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(Accuracy, FloatTypes, );

TYPED_TEST(Accuracy, Exp) { expect_accurate<TypeParam>(exp, expl, 2); }
TYPED_TEST(Accuracy, Log) { expect_accurate<TypeParam>(log, logl, 4); }
TYPED_TEST(Accuracy, Sqrt) { expect_accurate<TypeParam>(sqrt, sqrtl, 1); }
TYPED_TEST(Accuracy, Tanh) { expect_accurate<TypeParam>(tanh, tanhl, 4); }

// Like PyTorch's, it gives 0 in place of the smallest results, where exp(-x) overflows.
TYPED_TEST(Accuracy, Sigmoid) {
  expect_accurate<TypeParam>(
      sigmoid, [](long double x) { return 1 / (1 + expl(-x)); }, 4,
      1 / std::numeric_limits<TypeParam>::max());
}

TEST(Elementwise, KeepsTheSignOfZero) {
  for_each_instruction_set([] {
    const Tensor negative_zero = tensor({-0.0});
    EXPECT_TRUE(std::signbit(tanh(negative_zero).item()));
    EXPECT_TRUE(std::signbit(sqrt(negative_zero).item()));
    EXPECT_TRUE(std::signbit((-tensor({0.0})).item()));
  });
}

TEST(Elementwise, HigherDerivativesAreZeroWhereAFunctionIsFlat) {
  const Variable x = param({0, 1});
  const auto derivative = [&](const Variable& y) {
    return grad({sum(y)}, {x}, {.create_graph = true})[0];
  };
  const Variable second = derivative(derivative(param({3}) * pow(x, 0) + pow(x, 1) + pow(x, 2)));
  EXPECT_TRUE(near(second, {2, 2}));
  EXPECT_TRUE(near(derivative(second), {0, 0}));
  EXPECT_TRUE(near(derivative(derivative(relu(x))), {0, 0}));
}

TEST(Elementwise, HandlesEveryLengthAndAlignment) {
  const Tensor numbers = iota({80});
  for_each_instruction_set([&] {
    for (int start = 0; start < 4; ++start) {
      for (int length = 0; length < 70; ++length) {
        const Variable x = numbers.slice(0, start, start + length);
        Values expected;
        for (int i = start; i < start + length; ++i) expected.push_back(i * i - i);
        EXPECT_TRUE(near(x * x - x, expected, 0));
      }
    }
  });
}

TEST(Elementwise, BroadcastsAcrossBlockBoundaries) {
  for (const int64_t width : {3, 511, 512, 1300}) {
    const int64_t height = 40000 / width;
    const Variable result =
        iota({height, 1}) * 1000 + iota({width}) + strided_copy(iota({height, width}));
    Values expected;
    for (int64_t i = 0; i < height * width; ++i) {
      const int64_t row = i / width;
      expected.push_back(static_cast<double>(row * 1000 + i % width + i));
    }
    EXPECT_TRUE(near(result, expected, 0)) << width;
  }
}

TEST(Elementwise, SameBitsOnAnyThreadCount) {
  const Tensor start = Tensor::randn({301, 437});
  expect_same_on_any_thread_count([&] {
    const Variable x = parameter(start);
    const Variable row = parameter(start.slice(0, 0, 1));
    const Variable y = tanh(x * row) / pow(sigmoid(x) + 1, row);
    sum(y).backward();
    return Variables{y, x.grad(), row.grad()};
  });
}

TEST(Elementwise, ExplainsBadOperands) {
  EXPECT_ERROR(Tensor::ones({2, 3}) + Tensor::ones({4}), "add", "[2, 3]", "[4]", "broadcast");
  EXPECT_ERROR(Tensor::ones({2}) * Tensor::ones({2}, DType::f64), "mul", "f32", "f64", "cast");
  EXPECT_ERROR(exp(Tensor::ones({2}, DType::i64)), "exp", "i64", "takes floats");
  EXPECT_ERROR(clamp(Tensor::ones({2}), 2, 1), "clamp", "2 and 1");
  EXPECT_ERROR(clamp(Tensor::ones({2}), kNaN, 1), "clamp", "nan");
}

TEST(Cast, SendsGradientsBackInTheInputsDtype) {
  const Variable x = param({1, 2}, DType::bf16);
  sum(cast(expand(x, {3, 2}), DType::f64) * tensor({0.5, 2}, DType::f64)).backward();
  EXPECT_EQ(x.grad().dtype(), DType::bf16);
  EXPECT_TRUE(near(x.grad(), {1.5, 6}));
  EXPECT_TRUE(cast(x, DType::i32).stop_gradient());
}

TEST(Elementwise, ATinyBoundKeepsF16FromZero) {
  const Tensor zero = tensor({0}, DType::f16);
  EXPECT_TRUE(near(clamp(zero, 1e-12, 1), {0x1p-24}));
  EXPECT_TRUE(near(maximum(zero, 1e-12), {0x1p-24}));
  EXPECT_TRUE(near(minimum(zero, -1e-12), {-0x1p-24}));
}

}  // namespace
}  // namespace reel::test
