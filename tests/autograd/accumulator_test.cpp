#include <algorithm>
#include <array>

#include "support/support.h"

namespace reel::test {
namespace {

constexpr std::array kFloats{DType::f16, DType::bf16, DType::f32, DType::f64};

template <class Kind>
class Accumulators : public testing::Test {
 protected:
  // With descending ids, so that both kinds sum in the order given.
  static Variable sum_of(const Variables& parts) {
    Kind accumulator;
    uint64_t trace_id = parts.size();
    for (const Variable& part : parts) accumulator.sum_grad(part, --trace_id);
    return accumulator.finish();
  }
};
using Kinds = testing::Types<EagerGradientAccumulator, SortedGradientAccumulator>;
TYPED_TEST_SUITE(Accumulators, Kinds, );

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

TEST(EagerAccumulator, HoldsOneBuffer) {
  constexpr int64_t kCount = 1 << 16;
  const size_t before = memory_stats().in_use_bytes;
  EagerGradientAccumulator accumulator;
  for (int i = 0; i < 5; ++i) {
    accumulator.sum_grad(Tensor::ones({kCount}), 0);
    EXPECT_EQ(memory_stats().in_use_bytes - before, kCount * sizeof(float));
  }
}

TEST(SortedAccumulator, FoldsByDescendingTraceIdForEveryArrivalOrder) {
  const Values terms{1, 1e8, -1e8};
  std::array<uint64_t, 3> order{0, 1, 2};
  do {
    SortedGradientAccumulator dense;
    SortedGradientAccumulator sparse;
    for (const uint64_t id : order) {
      dense.sum_grad(tensor({terms[id]}), id);
      sparse.sum_grad(column_rows(9, {4}, {terms[id]}), id);
    }
    EXPECT_EQ(dense.finish().item(), 1);
    EXPECT_TRUE(has_rows(sparse.finish(), {4}, {1}));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(SortedAccumulator, TakesEqualIdsInOrderOfArrival) {
  SortedGradientAccumulator accumulator;
  for (int i = 0; i < 20; ++i) accumulator.sum_grad(tensor({1}), 7);
  for (const double term : {1e9, -1e9, 1.0}) accumulator.sum_grad(tensor({term}), 7);
  EXPECT_EQ(accumulator.finish().item(), 1);
}

TEST(SortedAccumulator, SameBitsForEveryArrivalOrderAndThreadCount) {
  Generator generator(1);
  const Shape shape{1000, 37};
  const auto rows = [&] {
    const Tensor crowded = (pow(generator.rand({2000}), 4) * 999).value().to(DType::i64);
    return SelectedRows(1000, crowded, generator.randn({2000, 37}));
  };
  const Variables parts{generator.randn(shape), rows(), generator.randn(shape), rows(),
                        generator.randn(shape)};
  const Variable merged =
      merge_rows(std::array{parts[3].selected_rows(), parts[1].selected_rows()});
  const Variable expected = parts[4] + parts[2] + parts[0] + to_dense(merged);

  const int threads = num_threads();
  std::array<uint64_t, 5> order{0, 1, 2, 3, 4};
  do {
    for (const int count : {1, 2, 3}) {
      set_num_threads(count);
      SortedGradientAccumulator accumulator;
      for (const uint64_t id : order) accumulator.sum_grad(parts[id], id);
      EXPECT_TRUE(same_bits(accumulator.finish(), expected));
    }
  } while (std::next_permutation(order.begin(), order.end()));
  set_num_threads(threads);
}

TEST(SortedAccumulator, InAPassHoldsABoundedNumberAndGivesTheEagerBits) {
  constexpr int64_t kCount = 1 << 16;
  Variable x = parameter(Tensor::ones({kCount}));
  Variables roots;
  for (int i = 1; i <= 100; ++i) roots.push_back(x / i);
  const Variables seeds(roots.size(), Generator(1).randn({kCount}));
  const Variable eager = grad(roots, {x}, {.retain_graph = true, .seeds = seeds})[0];

  reset_peak_memory();
  const size_t before = memory_stats().in_use_bytes;
  backward(roots, seeds, {.accumulator = Accumulator::sorted});
  const size_t held = (memory_stats().peak_bytes - before) / (kCount * sizeof(float));
  EXPECT_GT(held, 2);
  EXPECT_LE(held, 9);
  EXPECT_TRUE(same_bits(x.grad(), eager));
}

TYPED_TEST(Accumulators, CountWhatIsExpectedAndWhatHasArrived) {
  TypeParam accumulator;
  accumulator.expect(2);
  accumulator.sum_grad(tensor({1}), 0);
  EXPECT_EQ(accumulator.expected(), 2);
  EXPECT_EQ(accumulator.arrived(), 1);
  EXPECT_FALSE(accumulator.is_complete());
  accumulator.sum_grad({}, 0);
  EXPECT_TRUE(accumulator.is_complete());
  EXPECT_EQ(accumulator.finish().item(), 1);
  EXPECT_EQ(accumulator.expected() + accumulator.arrived(), 0);
}

TYPED_TEST(Accumulators, StaySparseUntilThereIsADenseContribution) {
  for (const DType dtype : kFloats) {
    const Variable a = column_rows(4, {3, 1, 3}, {1, 2, 3}, dtype);
    const Variable b = column_rows(4, {0, 3}, {10, 20}, dtype);
    const Variable none = column_rows(4, {}, {}, dtype);
    const Variable dense = Tensor::full({4, 1}, 100, dtype);
    EXPECT_TRUE(has_rows(this->sum_of({none}), {}, {}));
    EXPECT_TRUE(has_rows(this->sum_of({a}), {1, 3}, {2, 4}));
    EXPECT_TRUE(has_rows(this->sum_of({a, none, b}), {0, 1, 3}, {10, 2, 24}));
    EXPECT_EQ(this->sum_of({a, b}).dtype(), dtype);
    for (const Variables& mix : {Variables{dense, a, b}, {a, dense, b}, {a, b, dense}}) {
      EXPECT_TRUE(same_bits(this->sum_of(mix), tensor({110, 102, 100, 124}, {4, 1}, dtype)));
    }
    EXPECT_TRUE(near(dense, Values(4, 100)));
  }
}

TYPED_TEST(Accumulators, AddTheMergedRowsAfterTheDenseFold) {
  const Variable big = tensor({1e8}, {1, 1});
  EXPECT_TRUE(near(this->sum_of({column_rows(1, {0}, {1}), big, -big}), {1}));
  EXPECT_TRUE(near(
      this->sum_of({big / 1e8, column_rows(1, {0}, {1e8}), column_rows(1, {0}, {-1e8})}), {1}));
}

TYPED_TEST(Accumulators, AdoptOnlyWhatNobodyElseCanSee) {
  for (const bool unchange_input : {false, true}) {
    Tensor first = tensor({0.1, 2});
    const void* memory = first.raw_data();
    TypeParam accumulator;
    accumulator.sum_grad(std::move(first), 1, unchange_input);
    accumulator.sum_grad(tensor({10, 20}), 0, unchange_input);
    const Variable total = accumulator.finish();
    EXPECT_TRUE(same_bits(total, tensor({0.1F + 10, 22})));
    EXPECT_EQ(total.value().raw_data() == memory, !unchange_input);
  }
}

TYPED_TEST(Accumulators, LeaveSharedBorrowedAndBroadcastContributionsAlone) {
  Tensor shared = tensor({1, 2});
  std::vector<float> borrowed{1, 2};
  const std::vector<std::function<Tensor()>> sources{
      [&] { return shared; }, [&] { return shared.slice(0, 0, 2); },
      [&] { return Tensor::borrow(borrowed.data(), {2}); }, [] { return tensor({1}).expand({2}); }};
  for (const auto& source : sources) {
    TypeParam accumulator;
    for (int i = 0; i < 3; ++i) accumulator.sum_grad(source(), 0);
    EXPECT_TRUE(near(accumulator.finish(), values_of(source() * 3)));
  }
  EXPECT_TRUE(near(shared, {1, 2}));
  EXPECT_EQ(borrowed, (std::vector<float>{1, 2}));
}

TYPED_TEST(Accumulators, NoticeAWriteToAContributionThatIsStillWaiting) {
  const Tensor buffer = tensor({1}, {1, 1});
  for (const Variable& part : Variables{buffer, SelectedRows(1, ids({0}), buffer)}) {
    TypeParam accumulator;
    accumulator.sum_grad(part, 0, true);
    buffer.fill(2);
    EXPECT_ERROR(accumulator.finish(), "finish", "its own memory");
  }
}

TYPED_TEST(Accumulators, RoundHalfPrecisionOnce) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Variable dense = tensor({1}, {1, 1}, dtype);
    const Variable sparse = column_rows(1, {0}, {1}, dtype);
    Variables mixed(2048, dense);
    mixed.resize(4096, sparse);
    for (const Variables& parts : {Variables(4096, dense), Variables(4096, sparse), mixed}) {
      const Variable total = this->sum_of(parts);
      EXPECT_EQ(total.dtype(), dtype);
      EXPECT_EQ(total.item(), 4096);
    }
  }
}

TYPED_TEST(Accumulators, AddEachElementOfLongArraysOnceOnEveryInstructionSet) {
  constexpr int64_t kLength = 100'003;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto multiples_of = [&](int64_t step) {
      return arange(0, step * kLength, step).to(dtype);
    };
    for_each_instruction_set([&] {
      EXPECT_TRUE(same_bits(this->sum_of({multiples_of(1), multiples_of(2), multiples_of(4)}),
                            multiples_of(7)));
    });
  }
}

TYPED_TEST(Accumulators, SumDifferentiablyWhileRecording) {
  const Variable x = param({3});
  this->sum_of({x * x, tensor({1}), x, x}).backward();
  EXPECT_TRUE(near(x.grad(), {8}));
}

TYPED_TEST(Accumulators, KeepTheirSumWhenTheyRefuseAContribution) {
  TypeParam accumulator;
  EXPECT_ERROR(accumulator.sum_grad(tensor({1}, DType::i32), 0), "i32");
  accumulator.sum_grad({}, 0);
  EXPECT_FALSE(accumulator.finish().defined());
  accumulator.sum_grad(tensor({1, 2}, {2, 1}), 0);
  EXPECT_ERROR(accumulator.sum_grad(tensor({1}), 0), "sum_grad", "[1]", "[2, 1]");
  EXPECT_ERROR(accumulator.sum_grad(column_rows(3, {0}, {1}), 0), "[3, 1]", "[2, 1]");
  EXPECT_ERROR(accumulator.sum_grad(tensor({1, 2}, {2, 1}, DType::f64), 0), "f64", "f32");
  EXPECT_TRUE(near(accumulator.finish(), {1, 2}));
  EXPECT_FALSE(accumulator.finish().defined());
}

}  // namespace
}  // namespace reel::test
