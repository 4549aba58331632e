// A bag's gradient refers to rows and its merge waits for the step. Nobody must be able to tell.

#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

constexpr int64_t kTableHeight = 300;

struct BagBatch {
  BagBatch(uint64_t seed, int64_t bags, int64_t length, int64_t width, DType dtype) {
    Generator random(seed);
    picked = (pow(random.rand({bags, length}), 3) * kTableHeight).value().to(DType::i64);
    of_bags = random.randn({bags, width}, dtype);
    weights = random.randn({bags, length}, dtype);
  }

  // A row for each id, written out.
  SelectedRows plain_rows(bool is_weighted = false) const {
    Variable rows = repeat_interleave(of_bags, picked.shape()[1], 0);
    if (is_weighted) rows = rows * reshape(weights, {-1, 1});
    return {kTableHeight, picked.reshape({-1}), rows.value()};
  }
  Variable pooled(const Variable& table, bool is_weighted = false) const {
    return embedding_bag(table, picked,
                         {.mode = BagMode::sum,
                          .sparse = true,
                          .weights = is_weighted ? Variable(weights) : Variable()});
  }

  Tensor picked, of_bags, weights;
};

Variable drawn_table(int64_t width, DType dtype = DType::f32) {
  return parameter(Generator(0).randn({kTableHeight, width}, dtype), "table");
}

void expect_same_rows(const Variable& actual, const SelectedRows& expected) {
  ASSERT_TRUE(actual.is_sparse() && actual.selected_rows().is_merged());
  EXPECT_TRUE(same_bits(actual.selected_rows().rows(), expected.rows()));
  EXPECT_TRUE(same_bits(actual.selected_rows().values(), expected.values()));
}

TEST(BagTables, GradientsAreTheMergeOfARowForEachId) {
  for_each_instruction_set([] {
    for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::f16}) {
      for (const int64_t width : {1, 19, 250}) {
        for (const bool is_weighted : {false, true}) {
          const BagBatch batch(1, 9, 7, width, dtype);
          Variable table = drawn_table(width, dtype);
          backward({batch.pooled(table, is_weighted)}, {batch.of_bags});
          expect_same_rows(table.grad(), batch.plain_rows(is_weighted).merged());
        }
      }
    }
  });
}

// Later ops run first, so their rows come first in each sum.
TEST(BagTables, SeveralUsesOfATableMergeOnceAndHooksSeeTheSums) {
  const BagBatch first(1, 9, 7, 19, DType::f32);
  const BagBatch second(2, 5, 3, 19, DType::f32);
  for (const bool is_weighted : {false, true}) {
    Variable table = drawn_table(19);
    const SelectedRows expected =
        merge_rows(std::array{second.plain_rows(is_weighted), first.plain_rows()});
    int calls = 0;
    const auto hook = table.register_hook([&](const Variable& gradient) {
      expect_same_rows(gradient, expected);
      ++calls;
    });
    backward({first.pooled(table), second.pooled(table, is_weighted)},
             {first.of_bags, second.of_bags});
    EXPECT_EQ(calls, 1);
  }
}

TEST(BagTables, AStepHasTheBitsOfOneOnTheWrittenRows) {
  const std::vector<Options> settings{
      {.sparse = SparseUpdate::lazy},
      {.clip = ClipByGlobalNorm{1}, .regularizer = L2Decay{0.1}},
      {.clip = ClipByValue{-1, 1}, .sparse = SparseUpdate::lazy, .rounding = StochasticRounding{}}};
  for (const NamedRule& rule :
       {named("Rowwise", RowwiseAdagrad{}), named("Lamb", Lamb{}), named("Adam8bit", Adam8bit{})}) {
    for (const Options& options : settings) {
      for (const DType dtype : {DType::f32, DType::bf16}) {
        Variable pooled = drawn_table(70, dtype);
        Variable plain = drawn_table(70, dtype);
        Optimizer of_pooled = rule.make({pooled}, options);
        Optimizer of_plain = rule.make({plain}, options);
        for (int step = 0; step < 3; ++step) {
          const BagBatch batch(step, 40, 9, 70, dtype);
          backward({batch.pooled(pooled)}, {batch.of_bags});
          plain.set_grad(batch.plain_rows());
          for (Optimizer* optimizer : {&of_pooled, &of_plain}) {
            optimizer->step();
            optimizer->clear_grad();
          }
        }
        EXPECT_TRUE(same_bits(pooled, plain)) << rule.name << " " << dtype;
        EXPECT_FALSE(same_bits(pooled, drawn_table(70, dtype)));
      }
    }
  }
}

TEST(BagTables, ManyHaveTheSameBitsOnAnyThreadCount) {
  expect_same_on_any_thread_count([] {
    Variables tables;
    for (const int64_t width : {8, 40, 3}) tables.push_back(drawn_table(width));
    Optimizer optimizer(tables, RowwiseAdagrad{}, {.lr = 0.1});
    for (Variable& table : tables) {
      const BagBatch batch(table.shape()[1], 400, 15, table.shape()[1], DType::f32);
      backward({batch.pooled(table)}, {batch.of_bags});
    }
    optimizer.step();
    return tables;
  });
}

TEST(BagTables, LaterWritesToTheSeedAndTheWeightsDoNotReachTheGradient) {
  for (const bool is_weighted : {false, true}) {
    const BagBatch batch(1, 9, 7, 4, DType::f32);
    const SelectedRows expected = batch.plain_rows(is_weighted).merged();
    Variable table = drawn_table(4);
    backward({batch.pooled(table, is_weighted)}, {batch.of_bags});
    for (const Tensor& used : {batch.of_bags, batch.weights, batch.picked}) used.fill(0);
    expect_same_rows(table.grad(), expected);
  }
}

TEST(BagTables, AWriteToTheGradientReachesTheStep) {
  Variable table = parameter(Tensor::zeros({3, 1}), "table");
  Optimizer optimizer({table}, SGD{}, {.lr = 1});
  sum(embedding_bag(table, ids({2, 2, 0}).reshape({1, 3}), {.sparse = true})).backward();
  table.grad().selected_rows().values().fill(5);
  optimizer.step();
  EXPECT_TRUE(near(table, {-5, 0, -5}));
}

TEST(BagTables, ASumThatIsNotFiniteIsRefusedThoughItsTermsAre) {
  for (const auto& [dtype, term] :
       {std::pair{DType::f32, 3e38}, {DType::f16, 4e4}, {DType::f32, kNaN}}) {
    Variable table = parameter(Tensor::zeros({3, 2}, dtype), "table");
    Optimizer optimizer({table}, SGD{});
    for (const double seed : {0.0, term}) {
      optimizer.clear_grad();
      backward({embedding_bag(table, ids({1, 1}).reshape({1, 2}),
                              {.mode = BagMode::sum, .sparse = true})},
               {Tensor::full({1, 2}, seed, dtype)});
      if (seed == 0) checked_step(optimizer);
    }
    EXPECT_ERROR(checked_step(optimizer), "'table'", "nothing was changed");
    EXPECT_TRUE(near(table, Values(6, 0)));
  }
}

TEST(BagTables, AStepWritesNoRowForEachIdOrEachDistinctOne) {
  SKIP_ON_A_GPU();
  constexpr int64_t kIds = 2000;
  constexpr int64_t kWidth = 256;
  Variable table = parameter(Tensor::zeros({kIds, kWidth}));
  Optimizer optimizer({table}, RowwiseAdagrad{});
  const Tensor all = arange(kIds).reshape({10, kIds / 10});
  const size_t before = memory_stats().in_use_bytes;
  reset_peak_memory();
  optimizer.minimize(sum(embedding_bag(table, all, {.sparse = true})));
  EXPECT_LT(memory_stats().peak_bytes - before, kIds * kWidth * sizeof(float) / 4);
  EXPECT_LT(max(table).item(), 0);
}

}  // namespace
}  // namespace reel::test
