// Seeded random formulas give the same fused as in single ops, which the op table checks.

#include <algorithm>
#include <cmath>
#include <random>

#include "support/layouts.h"
#include "support/methods.h"

namespace reel::test {
namespace {

// Its operands count among the inputs and then the earlier steps.
struct FormulaStep {
  size_t kind, a, b, c;
  double number;  // Halves hold it exactly.
};
constexpr size_t kStepKinds = 64;

template <class X>
X take_step(const FormulaStep& step, const std::vector<X>& values, DType dtype) {
  const X& a = values[step.a];
  const X& b = values[step.b];
  const X& c = values[step.c];
  const double number = step.number;
  const auto stored = [&](const X& x) { return cast(x, dtype); };
  switch (step.kind) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / b;
    case 4: return a * b + c;
    case 5: return number + a;
    case 6: return number - a;
    case 7: return a * number;
    case 8: return number / a;
    case 9: return a / number;
    case 10: return -a;
    case 11: return pow(abs(a), tanh(b));
    case 12: return pow(a, number);
    case 13: return pow(std::abs(number), a);
    case 14: return minimum(a, b);
    case 15: return maximum(a, b);
    case 16: return minimum(maximum(a, -std::abs(number)), 1);
    case 17: return clamp(a, -1, std::abs(number));
    case 18: return exp(a);
    case 19: return log(a);
    case 20: return sqrt(a);
    case 21: return rsqrt(abs(a));
    case 22: return log1p(a);
    case 23: return expm1(a);
    case 24: return sin(a);
    case 25: return cos(a);
    case 26: return erf(a);
    case 27: return erfc(a);
    case 28: return tanh(a);
    case 29: return sigmoid(a);
    case 30: return relu(a);
    case 31: return gelu(a);
    case 32: return gelu_tanh(a);
    case 33: return silu(a);
    case 34: return leaky_relu(a, number);
    case 35: return softplus(a);
    case 36: return softplus(a, 2, 3);
    case 37: return floor_divide(a, b) + c;
    case 38: return a.detach() * b;
    case 39: return where(stored(a) < stored(b), a, c);
    case 40: return where((stored(a) >= number) & (stored(b) != stored(c)), number, c);
    case 41: return where((stored(a) <= stored(b)) | (stored(c) > 0), b, number);
    case 42: return where((stored(a) == stored(b)) ^ ~isfinite(stored(c)), a, b);
    case 43: return where(isnan(a) | isinf(stored(a)), b, a);
    case 44: return masked_fill(a, stored(a) > number, number);
    case 45: return cast(stored(a) < number, b.dtype()) * b;
    case 46: return where(cast(stored(relu(a)), DType::boolean), b, c);
    case 47: return floor(a) * b;
    case 48: return ceil(a) + round(b);
    case 49: return sign(a) * b;
    case 50: return remainder(a, b);
    case 51: return remainder(a, number);
    case 52: return atan2(a, b);
    case 53: return lgamma(a);
    case 54: return digamma(a);
    case 55: return lerp(a, b, number / 4);
    case 56: return lerp(a, b, values[0]);  // It compares the weight, so that is not computed.
    case 57: return nan_to_num(log(a), number, 4, -4);
    case 58: return elu(a, number);
    case 59: return relu6(a * 4);
    case 60: return hardswish(a * 2);
    case 61: return logsigmoid(a);
    case 62: return b.shape().rank() == 0 ? prelu(a, b) : elu(a);
    default: return a * a;
  }
}

class RandomFormula {
 public:
  RandomFormula(uint32_t seed, DType dtype) : engine_(seed), numbers_(seed) {
    Shape whole;
    for (size_t axis = below(4); axis > 0; --axis) whole.push_back(pick({1, 2, 3, 5, 17}));
    if (whole.rank() > 0 && below(8) == 0) whole[-1] = pick({0, 300});
    const bool broadcasts = below(3) != 0;
    const bool has_extremes = below(3) == 0;
    for (size_t i = 1 + below(4); i > 0; --i)
      inputs.push_back(draw_input(broadcasts ? part_of(whole) : whole, dtype, has_extremes));
    size_t count = inputs.size();
    for (size_t i = 1 + below(8); i > 0; --i, ++count) {
      steps_.push_back({below(kStepKinds), count - 1 - below(std::min<size_t>(count, 2)),
                        below(count), below(count), pick({-2., -0.5, 0.5, 1., 2., 3.})});
    }
    results_.push_back(count - 1);
    for (size_t i = below(3); i > 0; --i) results_.push_back(below(count));
  }

  template <class List>
  auto operator()(const List& given) const {
    std::vector<typename List::value_type> values(given.begin(), given.end());
    for (const FormulaStep& step : steps_)
      values.push_back(take_step(step, values, inputs[0].dtype()));
    decltype(values) results;
    for (const size_t result : results_) results.push_back(values[result]);
    return results;
  }

  std::vector<Tensor> inputs;

 private:
  size_t below(size_t limit) { return engine_() % limit; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  Shape part_of(const Shape& whole) {
    Shape shape =
        whole.part(below(3) == 0 ? static_cast<int>(below(whole.rank() + 1)) : 0, whole.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = below(4) == 0 ? 1 : shape[axis];
    return shape;
  }

  Tensor draw_input(const Shape& shape, DType dtype, bool has_extremes) {
    const bool is_expanded = below(8) == 0;
    const Shape own = is_expanded ? part_of(shape) : shape;
    Values values = values_of(4 * numbers_.rand(own, DType::f64) - 2);
    for (double& value : values) {
      if (has_extremes && below(4) == 0) value = pick({0., -0., 1., kInf, -kInf, kNaN});
    }
    const Tensor x = tensor(values, own, dtype);
    if (is_expanded) return x.expand(shape);
    if (below(4) == 0) return strided_copy(x);
    return shape.rank() > 1 && below(4) == 0 ? x.transpose(0, -1).clone().transpose(0, -1) : x;
  }

  std::mt19937 engine_;
  Generator numbers_;
  std::vector<FormulaStep> steps_;
  std::vector<size_t> results_;
};

// With seeds that halves hold exactly, and zeros for an input that is not reached.
Variables seeded_gradients(const Variables& results, const Variables& inputs, bool create_graph) {
  Generator generator(5);
  Variables roots;
  GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  for (const Variable& result : results) {
    const Tensor seed = generator.randn(result.shape()).to(DType::bf16).to(result.dtype());
    if (result.stop_gradient()) continue;
    roots.push_back(result);
    options.seeds.emplace_back(seed);
  }
  Variables gradients = roots.empty() ? Variables(inputs.size()) : grad(roots, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = Tensor::zeros_like(inputs[i].value());
  }
  return gradients;
}

// Single ops sum a broadcast value's gradient before they go on, and a fused one after. So the
// terms round differently, and infinite ones of both signs may give a NaN in only one of them.
void expect_same_gradients(const Variables& actual, const Variables& expected, const char* which) {
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].dtype(), expected[i].dtype());
    const auto with_nans = [](const Variable& x) { return where(isfinite(x), x, kNaN); };
    const Values wanted = values_of(with_nans(expected[i]));
    double largest = 1;
    for (const double value : wanted) largest = std::max(largest, std::abs(value));
    const DType dtype = expected[i].dtype();
    const double error = (dtype == DType::f64 ? 1e-12 : 1e-5) + 2 * last_place_of(dtype);
    EXPECT_TRUE(near(with_nans(actual[i]), wanted, 0, error * largest)) << which << ", input " << i;
  }
}

void expect_same_fused(const RandomFormula& formula) {
  const DType dtype = formula.inputs[0].dtype();
  const bool is_half = last_place_of(dtype) > 0;
  Variables inputs;
  Variables widened;  // A fused formula rounds only its results to halves, and what it compares.
  for (const Tensor& input : formula.inputs) {
    inputs.push_back(leaf_on(input));
    widened.push_back(is_half ? cast(inputs.back(), DType::f32) : inputs.back());
  }
  Variables expected = formula(widened);
  for (Variable& result : expected) result = cast(result, dtype);
  const Variables actual = fuse(formula)(inputs);

  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto with_one_nan = [](const Variable& x) { return where(isnan(x), kNaN, x); };
    EXPECT_TRUE(same_bits(with_one_nan(actual[i]), with_one_nan(expected[i]))) << "result " << i;
    EXPECT_EQ(actual[i].stop_gradient(), expected[i].stop_gradient()) << "result " << i;
  }
  expect_same_gradients(seeded_gradients(actual, inputs, false),
                        seeded_gradients(expected, inputs, false), "first derivative");
  const Variables first = seeded_gradients(actual, inputs, true);
  const Variables first_expected = seeded_gradients(expected, inputs, true);
  expect_same_gradients(first, first_expected, "recorded first derivative");
  expect_same_gradients(seeded_gradients(first, inputs, false),
                        seeded_gradients(first_expected, inputs, false), "second derivative");
}

TEST(RandomFormulas, AreTheSameFusedAsInSingleOps) {
  const uint32_t count = current_device().is_cpu() ? 800 : 120;
  for_each_instruction_set([&] {
    for (uint32_t seed = 0; seed < count; ++seed) {
      const DType dtype = kFloatDTypes[seed % kFloatDTypes.size()];
      SCOPED_TRACE("seed " + std::to_string(seed) + ", " + to_string(dtype));
      expect_same_fused(RandomFormula(seed, dtype));
    }
  });
}

}  // namespace
}  // namespace reel::test
