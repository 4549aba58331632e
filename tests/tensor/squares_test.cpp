#include <reel/backend/internal/squares.h>
#include <reel/tensor/internal/norm.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "support/support.h"

namespace reel::test {
namespace {

using detail::Squares;

static_assert(std::is_trivially_copyable_v<Squares> && sizeof(Squares) == 3 * sizeof(double));

// With 1e-145 and 8e143, three and four times the unit fall in different parts of a sum.
TEST(Squares, KeepTheirDigitsAtBothEndsOfTheRange) {
  for (const double unit : {1e-320, 1e-200, 1e-145, 1e-140, 1.0, 8e143, 1e150, 1e200, 3e307}) {
    const Squares sum = Squares::of(3 * unit) + Squares::of(-4 * unit);
    const Squares of_tensor = detail::sum_of_squares(tensor({3 * unit, -4 * unit}, DType::f64));
    for (const Squares& each : {sum, of_tensor}) {
      EXPECT_DOUBLE_EQ(each.norm(), 5 * unit);
      EXPECT_DOUBLE_EQ(each.total(), (5 * unit) * (5 * unit));
      EXPECT_TRUE(each.is_finite());
    }
  }
  for (const int exponent : {-1000, -600, -482, 0, 479, 600, 1000})
    EXPECT_EQ(Squares::from_sum(25, std::ldexp(1, -exponent)).norm(), std::ldexp(5, exponent));
}

TEST(Squares, TellHugeValuesFromThoseThatAreNotFinite) {
  const auto beside_huge = [](double x) {
    return detail::sum_of_squares(tensor({1.7e308, x}, DType::f64));
  };
  EXPECT_TRUE(beside_huge(1.7e308).is_finite());
  EXPECT_EQ(beside_huge(1.7e308).norm(), kInf);
  for (const double bad : Values{kInf, -kInf, kNaN}) {
    for (const Squares& sum : {Squares::of(bad), Squares::from_sum(bad * bad), beside_huge(bad)}) {
      EXPECT_FALSE(sum.is_finite());
      EXPECT_EQ(sum.is_nan(), std::isnan(bad));
    }
  }
}

// Added one by one after the 1, each square of 2^-27 would be lost.
TEST(Squares, AddUpInAnyOrder) {
  for (const double unit : {0x1p-1000, 0x1p-453, 1.0, 0x1p480, 0x1p1000}) {
    std::vector<Squares> terms(9, Squares::of(0x1p-27 * unit));
    terms[0] = Squares::of(unit);
    for (size_t i = 0; i < terms.size(); ++i) {
      EXPECT_EQ(detail::sum_in_any_order(terms).norm(), (1 + 0x1p-52) * unit);
      std::rotate(terms.begin(), terms.begin() + 1, terms.end());
    }
  }
  EXPECT_EQ(detail::sum_in_any_order({}).norm(), 0);
}

TEST(Squares, ClipByAFactorTooSmallForADouble) {
  Variable p = param({0, 0}, DType::f64);
  p.set_grad(tensor({1.2e308, -1.6e308}, DType::f64));
  optim::Optimizer({p}, optim::SGD{}, {.lr = 1, .clip = optim::ClipByNorm{1e-30}}).step();
  EXPECT_TRUE(near(p, {-0.6e-30, 0.8e-30}, 1e-14, 0));
}

TEST(Squares, GiveStatisticsOfAnySize) {
  for (const double unit : {1e-200, 2e307}) {
    hooks::Statistics statistics;
    statistics(tensor({2 * unit, 3 * unit, 6 * unit}, DType::f64));
    EXPECT_DOUBLE_EQ(statistics.last().mean, unit / 3 * 11);
    EXPECT_DOUBLE_EQ(statistics.last().norm, 7 * unit);
  }
}

}  // namespace
}  // namespace reel::test
