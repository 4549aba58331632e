#include <algorithm>
#include <numeric>

#include "support/layouts.h"
#include "support/methods.h"

namespace reel::test {
namespace {

// [3, 301, 2], with whole numbers from 0 to 50, in each order that puts axis 1 elsewhere.
void for_each_scanned(const std::function<void(const Tensor& x, const Values& lines)>& body) {
  using enum DType;
  const Tensor numbers = (Generator(1).rand({3, 301, 2}) * 50).value().to(i32);
  for (const DType dtype : {boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64}) {
    for (const std::vector<int>& order : {std::vector{0, 1, 2}, {2, 0, 1}, {1, 2, 0}}) {
      SCOPED_TRACE(to_string(dtype) + " in " + testing::PrintToString(order));
      const Tensor x = stored_in(order, numbers.to(dtype));
      body(x, values_of(x.transpose(1, 2)));
    }
  }
}

TEST(Scans, AddUpEveryDTypeInItsOwnOrder) {
  for_each_scanned([](const Tensor& x, Values lines) {
    for (auto line = lines.begin(); line != lines.end(); line += 301)
      std::partial_sum(line, line + 301, line);
    const Tensor sums = cumsum(x, 1).value();
    const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::i64;
    EXPECT_TRUE(same_bits(sums.transpose(1, 2), tensor(lines, {3, 2, 301}, dtype)));
    EXPECT_TRUE(detail::lie_alike(sums, x));
  });
}

TEST(Scans, SortEveryDTypeStablyInItsOwnOrder) {
  for_each_scanned([](const Tensor& x, const Values& lines) {
    for (const int64_t k : {5, 301}) {
      Values expected;
      for (auto line = lines.begin(); line != lines.end(); line += 301) {
        std::vector<int> places(301);
        std::iota(places.begin(), places.end(), 0);
        std::ranges::sort(places, std::greater(), [&](int i) { return std::pair(line[i], -i); });
        expected.insert(expected.end(), places.begin(), places.begin() + k);
      }
      const Sorted sorted = topk(x, k, 1);
      EXPECT_TRUE(near(sorted.indices.transpose(1, 2), expected, 0));
      EXPECT_TRUE(same_bits(sorted.values, gather(x, 1, sorted.indices)));
      EXPECT_TRUE(detail::lies_in(detail::AxisOrder::of(x), sorted.values.value()));
    }
  });
}

TEST(Scans, FindTheLastRecordsAndTheStableMedianOfEveryDType) {
  for_each_scanned([](const Tensor& x, const Values& lines) {
    Values highs;
    Values lows;
    Values middles;
    for (auto line = lines.begin(); line != lines.end(); line += 301) {
      for (int i = 0, high = 0, low = 0; i < 301; ++i) {
        high = line[i] >= line[high] ? i : high;
        low = line[i] <= line[low] ? i : low;
        highs.push_back(high);
        lows.push_back(low);
      }
      std::vector<int> places(301);
      std::iota(places.begin(), places.end(), 0);
      std::ranges::sort(places, {}, [&](int i) { return std::pair(line[i], i); });
      middles.push_back(places[150]);
    }
    EXPECT_TRUE(near(cummax(x, 1).indices.transpose(1, 2), highs, 0));
    EXPECT_TRUE(near(cummin(x, 1).indices.transpose(1, 2), lows, 0));
    const Sorted middle = median(x, 1, true);
    EXPECT_TRUE(near(middle.indices, middles, 0));
    EXPECT_TRUE(same_bits(middle.values, gather(x, 1, middle.indices)));
  });
}

TEST(Scans, FindTheMedianOfLinesThatDefeatItsPivots) {
  // 0, 2, 4 and so on to the middle, which is the largest, and down again by the odd numbers.
  Values pipe;
  for (int i = 0; i < 1001; ++i) pipe.push_back(i <= 500 ? 2 * i : 2 * (1000 - i) + 1);
  EXPECT_EQ(median(tensor(pipe)).item(), 500);
  EXPECT_EQ(median(ids({INT64_MAX, INT64_MIN, INT64_MAX - 1})).item<int64_t>(), INT64_MAX - 1);
}

TEST(Scans, MultiplyAlongLongLinesWithZerosInAnyOrder) {
  // Halves and twos take turns, so that the products stay exact. One line has a zero.
  Values factors;
  Values products;
  Values slopes;
  for (const int zero : {200, 300}) {
    const auto factor = [&](int i) { return i % 2 == 0 ? 2 : -0.5; };
    const auto product = [&](int last, int left_out) {
      double total = 1;
      for (int i = 0; i <= last; ++i) total *= i == left_out ? 1 : factor(i) * (i == zero ? 0 : 1);
      return total;
    };
    for (int i = 0; i < 300; ++i) {
      factors.push_back(i == zero ? 0 : factor(i));
      products.push_back(product(i, -1));
      slopes.push_back(product(299, i) + (i <= 70 ? product(70, i) : 0));
    }
  }
  for (const std::vector<int>& order : {std::vector{0, 1}, {1, 0}}) {
    for (const bool create_graph : {false, true}) {
      const Variable x = leaf_on(stored_in(order, tensor(factors, {2, 300}, DType::f16)));
      const Variable y = cumprod(x, 1);
      const Variable some = sum(select(y, 1, 70) + select(y, 1, 299));
      EXPECT_TRUE(near(y, products, 0));
      EXPECT_TRUE(near(grad(some, x, {.create_graph = create_graph}), slopes, 0));
    }
  }
  EXPECT_TRUE(same_bits(cumprod(ids({1, 1, 0, 1}) == 1, 0), ids({1, 1, 0, 0})));
  EXPECT_TRUE(same_bits(cumprod(ids({100, -100, 3}).to(DType::i8), 0), ids({100, -10000, -30000})));
}

TEST(Scans, GiveRunningProductsTheirDerivativesAtZerosAndExtremes) {
  const auto running = [](const Variables& x) { return cumprod(x[0], 0); };
  EXPECT_EQ(gradcheck(running, {param({2, 0, 3, 0, -1}, DType::f64)}, {.order = 2}).failure, "");
  for (const bool create_graph : {false, true}) {
    const Variable wide = param({1e-30, 1e-5, 1e20, 1e20, 1e4});
    const Variable slopes = grad(sum(cumprod(wide, 0)), wide, {.create_graph = create_graph});
    EXPECT_TRUE(near(slice(slopes, 0, 1, 2), {1.0001e14}, 1e-5));
    const Variable masked = param({2, 3, kNaN, kInf});
    const Variable used = sum(slice(cumprod(masked, 0), 0, 0, 2));
    EXPECT_TRUE(near(grad(used, masked, {.create_graph = create_graph}), {4, 2, 0, 0}, 0));
  }
}

TEST(Scans, OfHalvesGiveF32UnderAutocastAndGradientsInHalves) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Variable x = leaf_on(tensor({256, 1, 0.5, 3, 0, 2}, {2, 3}, dtype).transpose(0, 1));
    const Autocast scope(dtype);
    EXPECT_TRUE(same_bits(cumsum(x, 0), tensor({256, 3, 257, 3, 257.5, 5}, {3, 2})));
    EXPECT_TRUE(same_bits(grad(sum(cumsum(x, 0)), x), tensor({3, 3, 2, 2, 1, 1}, {3, 2}, dtype)));
    EXPECT_TRUE(same_bits(cumprod(x, 0), tensor({256, 3, 256, 0, 128, 0}, {3, 2})));
    EXPECT_TRUE(
        same_bits(grad(sum(cumprod(x, 0)), x), tensor({2.5, 1, 384, 9, 256, 0}, {3, 2}, dtype)));
    EXPECT_TRUE(same_bits(prod(x, 0), tensor({128, 0})));
    const Variable slopes = grad(sum(prod(x, 0) * 2), x);
    EXPECT_TRUE(near(slopes, {1, 0, 256, 12, 512, 0}, 0));
    EXPECT_TRUE(detail::lie_alike(slopes.value(), x.value()));
  }
}

TEST(Scans, CopyNothingAndIgnoreTheThreadCount) {
  SKIP_ON_A_GPU();
  const Tensor x = Generator(2).randn({4, 40'000}, DType::bf16);
  EXPECT_LT(bytes_needed_by([&] { cumsum(x, 1); }), 3 * 160'000);
  EXPECT_LT(bytes_needed_by([&] { topk(x, 50); }), 16'000);
  EXPECT_LT(bytes_needed_by([&] { prod(x, 1); }), 16'000);
  expect_same_on_any_thread_count([&] {
    return Variables{cumsum(x, 0),         cumsum(x, 1),         topk(x, 50).indices, cumprod(x, 0),
                     cummax(x, 1).indices, median(x, 0).indices, median(x, 1).indices};
  });
}

}  // namespace
}  // namespace reel::test
