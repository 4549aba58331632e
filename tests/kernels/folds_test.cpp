#include <reel/kernels/folds.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/layouts.h"
#include "support/methods.h"

namespace reel::test {
namespace {

struct FoldCase {
  Shape shape;
  std::vector<int> order, axes;
};

std::string name_of(const FoldCase& given) {
  return to_string(given.shape) + " in " + testing::PrintToString(given.order) + " over " +
         testing::PrintToString(given.axes);
}

std::vector<FoldCase> fold_cases() {
  return {{{2, 2101}, {0, 1}, {1}},
          {{67, 19}, {0, 1}, {0}},
          {{2, 35, 16}, {0, 1, 2}, {1}},
          {{3, 1043}, {0, 1}, {0}},
          {{19, 67}, {1, 0}, {0, 1}},
          {{2, 3, 13, 11}, {0, 2, 3, 1}, {0, 2, 3}},
          {{2, 9, 5, 7}, {0, 2, 3, 1}, {1}},
          {{3, 9, 5, 2}, {0, 2, 3, 1}, {0}},
          {{5, 3, 1, 7}, {3, 0, 2, 1}, {1, 3}},
          {{4, 1}, {0, 1}, {1}}};
}

// Whole numbers from -100 to 100, which every signed dtype holds, and which tie.
Tensor whole_numbers(const FoldCase& given, DType dtype) {
  const Tensor x = (Generator(1).rand(given.shape) * 200 - 100).value().to(DType::i32);
  return stored_in(given.order, dtype == DType::boolean ? x > 70 : x.to(dtype));
}

// The elements behind each result, in row-major order.
std::vector<Values> lines_of(const Tensor& x, const std::vector<int>& axes) {
  std::vector<int> order;
  int64_t length = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  for (const int axis : axes) {
    order.push_back(axis);
    length *= x.shape()[axis];
  }
  const Values all = values_of(x.permute(order));
  std::vector<Values> lines;
  for (auto first = all.begin(); first != all.end(); first += length)
    lines.emplace_back(first, first + length);
  return lines;
}

// `function` of each line, rounded to the dtype of `actual`.
void expect_of_lines(const Variable& actual, const std::vector<Values>& lines,
                     const std::function<double(const Values&)>& function, bool is_exact = true) {
  Values results;
  for (const Values& line : lines) results.push_back(function(line));
  const Tensor expected = tensor(results, actual.shape(), DType::f64).to(actual.dtype());
  EXPECT_TRUE(is_exact ? near(actual, values_of(expected), 0) : agree(actual, expected));
}

double total_of(const Values& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

double squares_about(double center, const Values& line) {
  double total = 0;
  for (const double each : line) total += (each - center) * (each - center);
  return total;
}

TEST(Folds, MatchTheirDefinitionsInEveryDTypeAndOrder) {
  using enum DType;
  for (const FoldCase& given : fold_cases()) {
    for (const DType dtype : {boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64}) {
      SCOPED_TRACE(name_of(given) + " of " + to_string(dtype));
      const Tensor x = whole_numbers(given, dtype);
      const std::vector<int>& axes = given.axes;
      const std::vector<Values> lines = lines_of(x, axes);
      EXPECT_EQ(sum(x, axes).dtype(), is_floating(dtype) ? dtype : i64);
      EXPECT_EQ(min(x, axes).dtype(), dtype);
      for_each_instruction_set([&] {
        using std::ranges::max_element, std::ranges::min_element;
        expect_of_lines(sum(x, axes), lines, total_of);
        expect_of_lines(dtype == boolean ? Variable(any(x, axes)) : max(x, axes), lines,
                        [](const Values& v) { return *max_element(v); });
        expect_of_lines(dtype == boolean ? Variable(all(x, axes)) : min(x, axes), lines,
                        [](const Values& v) { return *min_element(v); });
        expect_of_lines(argmax(x, axes), lines,
                        [](const Values& v) { return max_element(v) - v.begin(); });
        expect_of_lines(argmin(x, axes), lines,
                        [](const Values& v) { return min_element(v) - v.begin(); });
      });
    }
  }
}

TEST(Folds, OfDeviationsMatchTheirDefinitions) {
  for (const FoldCase& given : fold_cases()) {
    for (const DType dtype : kFloatDTypes) {
      SCOPED_TRACE(name_of(given) + " of " + to_string(dtype));
      const Tensor x = whole_numbers(given, dtype);
      const std::vector<Values> lines = lines_of(x, given.axes);
      const auto length = static_cast<double>(lines[0].size());
      const auto variance = [&](const Values& v) {
        return squares_about(total_of(v) / length, v) / length;
      };
      const auto log_of_exps = [](const Values& v) {
        double total = 0;
        for (const double each : v) total += std::exp(each);
        return std::log(total);
      };
      const auto length_of = [](const Values& v) { return std::sqrt(squares_about(0, v)); };
      for_each_instruction_set([&] {
        expect_of_lines(var(x, given.axes, false, 0), lines, variance, false);
        expect_of_lines(logsumexp(x, given.axes), lines, log_of_exps, false);
        expect_of_lines(norm(x, given.axes), lines, length_of, false);
      });
    }
  }
}

std::vector<DifferentiableFunction> differentiable_folds(const std::vector<int>& axes) {
  return {[=](const Variables& x) { return max(x[0], axes); },
          [=](const Variables& x) { return min(x[0], axes); },
          [=](const Variables& x) { return norm(x[0], axes); },
          [=](const Variables& x) { return var(x[0], axes, false, 0); },
          [=](const Variables& x) { return stddev(x[0], axes, true, 0); },
          [=](const Variables& x) { return logsumexp(x[0], axes); }};
}

// The table of ops holds row-major f64 to finite differences and to PyTorch.
TEST(Folds, HaveGradientsInTheirInputsDTypeAndOrder) {
  for (const FoldCase& given : fold_cases()) {
    SCOPED_TRACE(name_of(given));
    for (const DifferentiableFunction& function : differentiable_folds(given.axes)) {
      const Variable expected =
          with_gradients_of(function, {whole_numbers(given, DType::f64).clone()})[1];
      for (const DType dtype : {DType::f32, DType::bf16}) {
        const Tensor x = whole_numbers(given, dtype);
        const Variable actual = with_gradients_of(function, {x})[1];
        EXPECT_TRUE(agree(actual, expected.value().to(dtype)));
        EXPECT_TRUE(detail::lie_alike(actual.value(), x));
      }
    }
  }
}

TEST(Folds, MethodsAgree) {
  std::vector<MethodCase> folds;
  std::vector<MethodCase> searches;
  for (const FoldCase& given : fold_cases()) {
    for (const DType dtype : {DType::i8, DType::i64, DType::f16, DType::f32}) {
      const Tensor x = whole_numbers(given, dtype);
      const std::string name = name_of(given) + " of " + to_string(dtype);
      searches.push_back({name, [=] { return Variables{argmax(x, given.axes)}; }});
      folds.push_back({name, [=] {
                         Variables all;
                         if (is_floating(dtype))
                           all = with_gradients_of(differentiable_folds(given.axes)[3], {x});
                         all.insert(all.end(), {sum(x, given.axes), min(x, given.axes)});
                         return all;
                       }});
    }
  }
  expect_methods_agree<detail::FoldMethod>(folds);
  expect_methods_agree<detail::SearchMethod>(searches);
}

TEST(Folds, KeepTheOrderOfTheOtherAxes) {
  const Tensor x = iota({2, 3, 4, 5}).to(MemoryFormat::channels_last);
  for (const Variable& result : Variables{sum(x, 0, true), max(x, 2, true), argmin(x, 3, true),
                                          var(x, 0, true), prod(x, 0, true), any(x > 7, 0, true)}) {
    EXPECT_TRUE(result.value().is_contiguous(MemoryFormat::channels_last));
  }
}

TEST(Folds, OfSmallIntegersDoNotOverflow) {
  for (const double value : {-32768, 32767}) {
    const Tensor x = Tensor::full({70'001, 1}, value, DType::i16);
    EXPECT_TRUE(near(sum(x), {70'001 * value}, 0));
    EXPECT_TRUE(near(sum(x.expand({-1, 2}).clone(), 0), Values(2, 70'001 * value), 0));
  }
  EXPECT_EQ(any(Tensor::ones({0}, DType::boolean)).item(), 0);
  EXPECT_EQ(all(Tensor::zeros({0}, DType::boolean)).item(), 1);
}

TEST(Folds, FindTheFirstExtremeOfALongLine) {
  for (const DType dtype : {DType::u8, DType::bf16}) {
    const Tensor x = Tensor::ones({33'001, 8}, dtype);
    for (const int64_t row : {32'999, 20'000}) x.slice(0, row, row + 1).slice(1, 3, 8).fill(2);
    x.slice(0, 33'000, 33'001).slice(1, 7, 8).fill(dtype == DType::u8 ? 3 : kNaN);
    const auto compute = [&] { return Variables{argmax(x, 0), argmax(x.slice(1, 0, 7))}; };
    EXPECT_TRUE(near(compute()[0], {0, 0, 0, 20'000, 20'000, 20'000, 20'000, 33'000}, 0));
    EXPECT_TRUE(near(compute()[1], {20'000 * 7 + 3}, 0));
    if (current_device().is_cpu()) expect_same_on_any_thread_count(compute);
  }
}

TEST(Folds, OfHugeAndTinyHalvesKeepTheirSize) {
  for (const double size : {0x1p120, 0x1p-120}) {
    const Tensor x = tensor({3 * size, -4 * size, 3, 4}, {2, 2}, DType::bf16);
    EXPECT_TRUE(near(norm(x, 1), {5 * size, 5}, 0));
    EXPECT_TRUE(near(stddev(x, 1, false, 0), {3.5 * size, 0.5}, 0));
    const Variable leaf = leaf_on(x);
    EXPECT_TRUE(near(grad(sum(stddev(leaf, 1, false, 0)), leaf), {0.5, -0.5, -0.5, 0.5}, 0));
  }
  EXPECT_TRUE(near(mean(Tensor::full({300}, 0x1p127, DType::bf16)), {0x1p127}, 0));
}

TEST(Folds, GiveTheSameBitsOnAnyThreadCount) {
  SKIP_ON_A_GPU();
  const Tensor x = Generator(2).randn({9, 3, 71, 73}, DType::bf16).to(MemoryFormat::channels_last);
  const Autocast wide_results;
  expect_same_on_any_thread_count([&] {
    return Variables{sum(x), mean(x, {0, 2, 3}), var(x, {2, 3}), norm(x, 0), logsumexp(x, 1)};
  });
}

TEST(Folds, CopyNothing) {
  SKIP_ON_A_GPU();
  for (const DType dtype : {DType::boolean, DType::u8, DType::bf16}) {
    const Tensor x = Tensor::ones({4, 3, 128, 256}, dtype).to(MemoryFormat::channels_last);
    for (const Axes& axes : {Axes(), Axes{0, 2, 3}}) {
      const double bytes = bytes_needed_by([&] {
        Variables all{sum(x, axes), max(x, axes), min(x, axes), argmin(x, axes)};
        if (dtype == DType::boolean) all = {any(x, axes), reel::all(x, axes)};
        if (dtype == DType::bf16) all = {norm(x, axes), var(x, axes), logsumexp(x, axes)};
      });
      EXPECT_LT(bytes, 0.05 * static_cast<double>(x.numel()));
    }
  }
}

}  // namespace
}  // namespace reel::test
