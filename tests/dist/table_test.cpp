#include "dist/on_ranks.h"

namespace reel::test {
namespace {

using dist::Communicator;

TEST(Table, ARowDependsOnTheSeedAndItsIdAlone) {
  for (const Mode& mode : server_modes()) {
    for (const int64_t height : {1, 1001}) {
      const Variable table = dist::table(height, 5, {.stddev = 0.5, .seed = 7 + own_rank()});
      run_in(mode, {table}, optim::SGD{}, {},
             [&](optim::Optimizer& /*optimizer*/, const Communicator& trainers) {
               const Ids wanted{1000 % height, trainers.rank() % height, 1000 % height, 0};
               Variables rows;
               for (const int64_t id : wanted)
                 rows.push_back(Generator(7, id).randn({5}, DType::f32, Device::cpu()) * 0.5);
               EXPECT_TRUE(same_bits(embedding(table, ids(wanted).reshape({2, 2})),
                                     reshape(stack(rows), {2, 2, 5})));
               EXPECT_EQ(embedding(table, ids(Ids(trainers.rank(), 0))).shape(),
                         (Shape{trainers.rank(), 5}));
             });
    }
  }
}

TEST(Table, BagsPaddingAndSeveralTablesAreLikeLocalOnes) {
  const auto make = [](bool is_distributed) {
    Variables tables{parameter(Generator(1).randn({9, 2})), parameter(Generator(2).randn({6, 2}))};
    for (Variable& table : tables) table.attributes().is_distributed = is_distributed;
    return tables;
  };
  const auto loss = [](const Variables& tables) {
    const Tensor bags = ids({8, 1, 1, 4, 8, 8}).reshape({3, 2});
    return sum(
        embedding_bag(tables[0], bags, {.sparse = true, .padding_id = -1}) *
        embedding(tables[1], ids({5, 0, 2}), {.sparse = true, .padding_id = 0}) *
        embedding_bag(tables[0], bags, {.mode = BagMode::max, .sparse = true, .padding_id = 3}));
  };
  const optim::Options options{.lr = 0.5,
                               .clip = optim::ClipByGlobalNorm{0.1},
                               .regularizer = optim::L2Decay{0.5},
                               .sparse = optim::SparseUpdate::lazy};
  const Variables local = make(false);
  optim::Optimizer(local, optim::SGD{}, options).minimize(loss(local));
  for (const Mode& mode : server_modes()) {
    const Variables tables = make(true);
    run_in(mode, tables, optim::SGD{}, options,
           [&](optim::Optimizer& optimizer, const Communicator& /*trainers*/) {
             optimizer.minimize(loss(tables));
             for (size_t i = 0; i < tables.size(); ++i)
               EXPECT_TRUE(near(embedding(tables[i], arange(tables[i].shape()[0])),
                                values_of(local[i]), 1e-5));
           });
  }
}

TEST(Table, EachServerHoldsOneNthAndARepeatedIdTravelsOnce) {
  const auto in_use = [] { return static_cast<double>(memory_stats().in_use_bytes); };
  const double before = in_use();
  reset_peak_memory();
  const Variable table = dist::table(65'536, 16, {.stddev = 0});
  dist::ShardedOptimizer optimizer(ranks(), {table}, optim::SGD{});
  const double share =
      (static_cast<double>(memory_stats().peak_bytes) - before) / (65'536 * 16 * 4);
  RecordProperty("share", std::to_string(share));
  EXPECT_NEAR(share * rank_count(), 1, 0.1);
  const int64_t sent = ranks().bytes_sent();
  const Trace trace;
  optimizer.minimize(sum(embedding(table, ids(Ids(1000, 5)))));
  EXPECT_LT(ranks().bytes_sent() - sent, 3000);
  EXPECT_EQ(trace.with_role(OpRole::rpc).at(0).type, "fetch_rows");
  EXPECT_TRUE(near(embedding(table, ids({5})), Values(16, -1), 1e-5));
}

TEST(Table, OutlivesItsOptimizerUnlessTheServersGoWithThat) {
  const Variable table = dist::table(3, 1, {.stddev = 0});
  for (const double expected : {-1, -2}) {
    dist::ShardedOptimizer(ranks(), {table}, optim::SGD{}, {.lr = 1})
        .minimize(sum(embedding(table, ids({}))));
    dist::ShardedOptimizer optimizer(ranks(), {table}, optim::SGD{}, {.lr = 1});
    optimizer.minimize(sum(embedding(table, ids({2}))));
    EXPECT_TRUE(near(embedding(table, ids({2})), {expected}));
  }
  EXPECT_ERROR(dist::ShardedOptimizer(ranks(), {table}, optim::SGD{}, {}, {1}),
               "another ShardedOptimizer");
  const Variable served = dist::table(3, 1);
  run_with({ranks(), {served}, optim::SGD{}, {}, {1}}, [](auto&... /*nothing*/) {});
  EXPECT_ERROR(embedding(served, ids({0})), is_last_rank() ? "only serves" : "servers have gone");
}

TEST(Table, RefusesWhatWouldNeedAllOfIt) {
  nn::Embedding layer(4, 2);
  Variable table = layer.weight();
  table.attributes().is_distributed = true;
  optim::ExponentialMovingAverage earlier_average({table});
  optim::Optimizer earlier({table}, optim::SGD{});
  dist::ShardedOptimizer optimizer(ranks(), layer.parameters(), optim::SGD{});
  EXPECT_EQ(layer(ids({3})).shape(), (Shape{1, 2}));
  EXPECT_ERROR(layer(Tensor::full({1}, 4, DType::i64, Device::cpu())), "embedding", "4");
  EXPECT_ERROR(layer.state_dict(), "'weight'", "Checkpoint");
  EXPECT_ERROR(io::save_safetensors("unwritten", {{"w", table.value()}}), "distributed table");
  EXPECT_ERROR(optim::Optimizer({table}, optim::SGD{}), "ShardedOptimizer");
  EXPECT_ERROR(earlier_average.update(), "distributed table");
  EXPECT_ERROR(earlier.minimize(sum(layer(ids({0})))), "only its ShardedOptimizer");
  EXPECT_ERROR(optimizer.minimize(sum(table)), "dense gradient");

  EXPECT_ERROR(embedding(dist::table(4, 2), ids({0})), "no rows yet");
  EXPECT_ERROR(dist::table(-1, 2), "-1 rows");
  EXPECT_ERROR(dist::table(1, 2, {.stddev = -1}), "stddev is -1");
  Variable vector = param({1});
  vector.attributes().is_distributed = true;
  EXPECT_ERROR(dist::ShardedOptimizer(ranks(), {vector}, optim::SGD{}), "[height, width]");
}

}  // namespace
}  // namespace reel::test
