#include "support/support.h"

namespace reel::test {
namespace {

Variable column_of_ones(int64_t height, DType dtype = DType::f32) {
  return parameter(Tensor::ones({height, 1}, dtype));
}

Variable sparse_sum(const Variable& table, const Ids& rows) {
  return sum(cast(embedding(table, ids(rows), {.sparse = true}), DType::f32));
}

TEST(Embedding, SparseGradientsMergeAcrossBatchesInEveryFloatDtype) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Variable table = column_of_ones(9, dtype);
    sparse_sum(table, {7, 1, 3}).backward();
    const Variable first = table.grad();
    sparse_sum(table, {8, 1, 3}).backward();
    EXPECT_TRUE(has_rows(table.grad(), {1, 3, 7, 8}, {2, 2, 1, 1}));
    EXPECT_EQ(table.grad().dtype(), dtype);
    EXPECT_TRUE(has_rows(first, {1, 3, 7}, {1, 1, 1}));
  }
}

TEST(Embedding, ManyBatchesLoseNoRow) {
  Variable table = column_of_ones(50);
  Values counts(50);
  for (int64_t batch = 0; batch < 300; ++batch) {
    sparse_sum(table, {batch * batch % 50}).backward();
    ++counts[batch * batch % 50];
    if (batch == 100) {
      table.clear_grad();
      counts.assign(50, 0);
    }
  }
  EXPECT_TRUE(table.grad().selected_rows().is_merged());
  EXPECT_TRUE(near(table.grad(), counts));
}

TEST(Embedding, ADenseUseMakesTheGradientDenseWithinABatchOrAcross) {
  const auto sparse = [](const Variable& table) { return sparse_sum(table, {0, 0}); };
  const Variables tables{column_of_ones(3), column_of_ones(3), column_of_ones(3)};
  (sparse(tables[0]) + sum(tables[0]) + sparse(tables[1]) + sum(tables[2])).backward();
  (sum(tables[1]) + sparse(tables[2])).backward();
  for (const Variable& table : tables) EXPECT_TRUE(near(table.grad().value(), {3, 1, 1}));
}

TEST(Embedding, ThePaddingRowIsReadAndGetsNoGradient) {
  for (const int64_t padding : {1, -2}) {
    Variable table = parameter(iota({3, 1}));
    const Variable rows =
        embedding(table, ids({1, 2, 1, 0}), {.sparse = true, .padding_id = padding});
    EXPECT_TRUE(near(rows, {1, 2, 1, 0}));
    backward({rows}, {iota({4, 1}) + 1});
    EXPECT_TRUE(has_rows(table.grad(), {0, 2}, {4, 2}));
    table.clear_grad();
    sum(embedding(table, ids({1, 2}), {.padding_id = padding}) +
        embedding(table, ids({1, 2}), {.padding_id = padding}))
        .backward();
    EXPECT_TRUE(near(table.grad().value(), {0, 0, 2}));
  }
}

TEST(Embedding, AllPaddingOrNoIdsGiveZeroRowsAndTheStepSucceeds) {
  for (const Ids& rows : {Ids{1, 1}, Ids{}}) {
    const Variable table = column_of_ones(3);
    sum(embedding(table, ids(rows), {.sparse = true, .padding_id = 1})).backward();
    EXPECT_TRUE(has_rows(table.grad(), {}, {}));
    EXPECT_TRUE(optim::Optimizer({table}, optim::Adam{}, {.clip = optim::ClipByGlobalNorm{1}})
                    .step()
                    .applied);
    EXPECT_TRUE(near(table, {1, 1, 1}, 0));
  }
}

TEST(Embedding, BackwardUsesTheIdsAsTheyWere) {
  const Variable table = column_of_ones(3);
  const Tensor reused = ids({2});
  const Variable loss = sum(embedding(table, reused, {.sparse = true}));
  reused.fill(1000);
  loss.backward();
  EXPECT_TRUE(has_rows(table.grad(), {2}, {1}));
}

TEST(Embedding, HooksSeeMergedRowsAndMayMakeThemDense) {
  Variable table = column_of_ones(3);
  table.register_hook([](const Variable& grad) {
    EXPECT_TRUE(has_rows(grad, {0, 2}, {1, 2}));
    return to_dense(grad) + 1;
  });
  (sparse_sum(table, {2}) + sparse_sum(table, {2, 0})).backward();
  EXPECT_TRUE(near(table.grad().value(), {2, 1, 3}));
}

TEST(Embedding, ASparseGradientPassesThroughTheCastOfItsTable) {
  const Variable table = column_of_ones(3);
  sparse_sum(cast(table, DType::f16), {2, 2}).backward();
  EXPECT_TRUE(has_rows(table.grad(), {2}, {2}));
}

TEST(Embedding, ASparseStepNeverBuildsTheDenseGradient) {
  const Variable table = parameter(Tensor::ones({100'000, 8}));
  for (const optim::SparseUpdate sparse : {optim::SparseUpdate::exact, optim::SparseUpdate::lazy}) {
    optim::Optimizer optimizer(
        {table}, optim::Adam{},
        {.clip = optim::ClipByGlobalNorm{1}, .regularizer = optim::L2Decay{0.1}, .sparse = sparse});
    reset_peak_memory();
    optimizer.minimize(sparse_sum(table, {5, 99'999, 5}));
    EXPECT_LT(memory_stats().peak_bytes - memory_stats().in_use_bytes, 10'000);
  }
}

TEST(Embedding, RefusesBadTablesAndIds) {
  const Variable table = column_of_ones(3);
  EXPECT_ERROR(embedding(table, ids({0, 3})), "embedding", "id 3 at position 1", "3 rows");
  EXPECT_ERROR(embedding(table, tensor({0})), "integer", "f32");
  EXPECT_ERROR(embedding(table, {}), "ids is undefined");
  EXPECT_ERROR(embedding(param({1}), ids({0})), "[1]", "[height, width]");
  EXPECT_ERROR(embedding(table, ids({0}), {.padding_id = 3}), "padding_id is 3", "[-3, 3)");
}

TEST(EmbeddingBag, EmptyBagsAreZeroInEveryMode) {
  const Variable table = parameter(tensor({-1, -2, kNaN}, {3, 1}));
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    const EmbeddingBagOptions options{.mode = mode, .sparse = true, .padding_id = 0};
    const Variable bags = embedding_bag(table, ids({0, 1, 0, 1, 2}), ids({0, 0, 1, 3, 5}), options);
    EXPECT_TRUE(near(bags, {0, 0, -2, kNaN, 0}));
    EXPECT_EQ(grad({sum(bags)}, {table})[0].selected_rows().rows().to_vector<int64_t>(),
              (Ids{1, 2}));
    EXPECT_TRUE(near(embedding_bag(table, ids({}).reshape({2, 0}), options), {0, 0}));
    EXPECT_EQ(embedding_bag(table, ids({}), ids({}), options).shape(), (Shape{0, 1}));
  }
}

TEST(EmbeddingBag, RefusesBadOffsetsAndWeights) {
  const Variable table = column_of_ones(3);
  const Tensor three = ids({0, 1, 2});
  EXPECT_ERROR(embedding_bag(table, three), "[3]", "[bags, length]");
  EXPECT_ERROR(embedding_bag(table, three.reshape({1, 3}), ids({0})), "[1, 3]", "vectors");
  EXPECT_ERROR(embedding_bag(table, three, ids({1})), "first 1 ids", "start at 0");
  EXPECT_ERROR(embedding_bag(table, three, ids({})), "first 3 ids");
  EXPECT_ERROR(embedding_bag(table, three, ids({0, 2, 1})), "offset 1 at position 2 follows 2");
  EXPECT_ERROR(embedding_bag(table, three, ids({0, 4})), "offset 4");
  EXPECT_ERROR(embedding_bag(table, three, ids({0}), {.weights = tensor({1, 1, 1})}),
               "BagMode::sum");
  EXPECT_ERROR(
      embedding_bag(table, three, ids({0}), {.mode = BagMode::sum, .weights = tensor({1})}), "[1]",
      "[3]");
}

TEST(Indexing, TakesAnyDtypeAndRefusesWhatDoesNotFit) {
  const Variable x = iota({2, 2}, DType::i32);
  EXPECT_TRUE(near(concat({x, index_select(x, 1, ids({1}))}, 1), {0, 1, 1, 2, 3, 3}));
  EXPECT_ERROR(concat({}, 0), "no parts");
  EXPECT_ERROR(concat({x, iota({2, 2})}, 0), "concat", "i32", "f32");
  EXPECT_ERROR(concat({x, iota({1, 3}, DType::i32)}, 0), "[2, 2]", "[1, 3]", "axis 0");
  EXPECT_ERROR(concat({x, iota({2}, DType::i32)}, 0), "[2, 2]", "[2]");
  EXPECT_ERROR(concat({x}, 2), "concat", "axis 2");
  EXPECT_ERROR(index_select(x, 1, ids({2})), "index_select", "id 2");
  EXPECT_ERROR(index_select(x, 0, x.value().slice(0, 0, 1)), "[1, 2]", "vector");
}

}  // namespace
}  // namespace reel::test
