#include "support/support.h"

namespace reel::test {
namespace {

TEST(EagerAccumulator, FoldsFromTheLeftInOrderOfArrival) {
  const auto fold = [](const Values& terms) {
    EagerGradientAccumulator accumulator;
    uint64_t trace_id = 0;
    for (const double term : terms) accumulator.sum_grad(tensor({term}), ++trace_id);
    return accumulator.finish().item();
  };
  EXPECT_EQ(fold({1, 1e8, -1e8}), 0);
  EXPECT_EQ(fold({1e8, -1e8, 1}), 1);
}

TEST(EagerAccumulator, AdoptsOnlyWhatNobodyElseCanSee) {
  for (const bool unchange_input : {false, true}) {
    Tensor first = tensor({1, 2});
    const void* memory = first.raw_data();
    EagerGradientAccumulator accumulator;
    accumulator.sum_grad(std::move(first), 0, unchange_input);
    accumulator.sum_grad(tensor({10, 20}), 0, unchange_input);
    const Variable total = accumulator.finish();
    EXPECT_TRUE(near(total, {11, 22}));
    EXPECT_EQ(total.value().raw_data() == memory, !unchange_input);
  }
}

TEST(EagerAccumulator, LeavesSharedBorrowedAndBroadcastContributionsAlone) {
  Tensor shared = tensor({1, 2});
  std::vector<float> borrowed{1, 2};
  const std::vector<std::function<Tensor()>> sources{
      [&] { return shared; }, [&] { return shared.slice(0, 0, 2); },
      [&] { return Tensor::borrow(borrowed.data(), {2}); }, [] { return tensor({1}).expand({2}); }};
  for (const auto& source : sources) {
    EagerGradientAccumulator accumulator;
    for (int i = 0; i < 3; ++i) accumulator.sum_grad(source(), 0);
    EXPECT_TRUE(near(accumulator.finish(), values_of(source() * 3)));
  }
  EXPECT_TRUE(near(shared, {1, 2}));
  EXPECT_EQ(borrowed, (std::vector<float>{1, 2}));
}

TEST(EagerAccumulator, RoundsHalfPrecisionOnce) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    EagerGradientAccumulator accumulator;
    for (int i = 0; i < 4096; ++i) accumulator.sum_grad(tensor({1}, dtype), 0);
    const Variable total = accumulator.finish();
    EXPECT_EQ(total.dtype(), dtype);
    EXPECT_EQ(total.item(), 4096);
  }
}

TEST(EagerAccumulator, KeepsItsSumWhenItRefusesAContribution) {
  EagerGradientAccumulator accumulator;
  EXPECT_ERROR(accumulator.sum_grad(tensor({1}, DType::i32), 0), "i32");
  accumulator.sum_grad({}, 0);
  EXPECT_FALSE(accumulator.finish().defined());
  accumulator.sum_grad(tensor({1, 2}), 0);
  EXPECT_ERROR(accumulator.sum_grad(tensor({1}), 0), "sum_grad", "[1]", "[2]");
  EXPECT_ERROR(accumulator.sum_grad(tensor({1, 2}, DType::f64), 0), "f64", "f32");
  EXPECT_TRUE(near(accumulator.finish(), {1, 2}));
  EXPECT_FALSE(accumulator.finish().defined());
}

}  // namespace
}  // namespace reel::test
