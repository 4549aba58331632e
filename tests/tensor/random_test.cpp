#include <reel/tensor/internal/philox.h>

#include <algorithm>
#include <map>

#include <reel/tensor/internal/samplers.h>

#include "support/support.h"

namespace reel::test {
namespace {

// The known answers that the algorithm's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  using detail::philox;
  using detail::PhiloxBlock;
  EXPECT_EQ(philox(0, 0, 0), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(UINT64_MAX, UINT64_MAX, UINT64_MAX),
            (PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e),
            (PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, RepeatsAfterTheSameSeedAndOnlyThen) {
  const auto draw = [](uint64_t value) {
    seed(value);
    return Variables{Tensor::rand({50001}), Tensor::rand({50001}),
                     Tensor::randn({50001}, DType::f64)};
  };
  expect_same_on_any_thread_count([&] { return draw(1); });
  EXPECT_FALSE(same_bits(draw(1)[0], draw(1)[1]));
  EXPECT_FALSE(same_bits(draw(1)[0], draw(2)[0]));
  EXPECT_FALSE(same_bits(Generator(1, 0).rand({4}), Generator(1, 1).rand({4})));
}

// The bounds are five standard errors, plus the rounding of the narrowest dtype.
TEST(Random, HasTheRightMomentsInEveryFloatDtype) {
  Generator generator(11);
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Variable uniform = generator.rand({200000}, dtype).to(DType::f64);
    EXPECT_LT(max(uniform).item(), 1);
    EXPECT_LE(max(-uniform).item(), 0);
    EXPECT_NEAR(mean(uniform).item(), 0.5, 0.0033 + 0.002);
    EXPECT_NEAR(mean(pow(uniform - 0.5, 2)).item(), 1.0 / 12, 0.001);
    const Variable normal = generator.randn({200000}, dtype).to(DType::f64);
    EXPECT_NEAR(mean(normal).item(), 0, 0.012);
    EXPECT_NEAR(mean(pow(normal, 2)).item(), 1, 0.016);
    EXPECT_NEAR(mean(pow(normal, 4)).item(), 3, 0.11);
    EXPECT_NEAR(mean(slice(normal, 0, 0, -1) * slice(normal, 0, 1, 200000)).item(), 0, 0.012);
  }
  EXPECT_ERROR(Tensor::rand({2}, DType::i32), "rand", "i32");
}

TEST(Random, MakesEveryPermutationEquallyOften) {
  Generator generator(2);
  std::map<Values, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[values_of(generator.randperm(3))];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 145);
}

TEST(Random, NormalNumbersAreThoseOfTheFormulaOnEachInstructionSet) {
  constexpr int64_t kCount = 1001;
  std::vector<float> expected(kCount);
  for (int64_t block = 0; 4 * block < kCount; ++block)
    detail::sample_into(expected.data(), kCount, detail::Distribution::normal, {7, 0, 0}, block);
  for_each_instruction_set([&] {
    EXPECT_TRUE(near(Generator(7).randn({kCount}), {expected.begin(), expected.end()}, 2e-7));
  });
}

}  // namespace
}  // namespace reel::test
