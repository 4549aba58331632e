#include <numbers>

#include "dist/on_ranks.h"

namespace reel::test {
namespace {

using namespace optim;
using dist::Communicator;
using dist::ShardedOptimizer;

template <class Rule>
void expect_first_step(const Rule& rule, const Clip& clip, const std::vector<Values>& starts,
                       const std::vector<Values>& gradients, const Values& expected) {
  for (const Mode& mode : server_modes()) {
    Variables params;
    for (const Values& start : starts) params.push_back(param(start));
    const Variable before = concat(params, 0).value().clone();
    run_in(mode, params, rule, {.lr = 1, .clip = clip},
           [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
             for (size_t i = 0; i < params.size(); ++i) params[i].set_grad(tensor(gradients[i]));
             optimizer.step();
             EXPECT_TRUE(near(before - concat(params, 0), expected, 1e-5));
           });
  }
}

TEST(Servers, NormsSpanBlocks) {
  expect_first_step(SGD{}, ClipByNorm{1}, {{0, 0}}, {{3, 4}}, {0.6, 0.8});
  expect_first_step(SGD{}, ClipByGlobalNorm{1}, {{0, 0}, {0}}, {{3, 4}, {12}},
                    {3 / 13.0, 4 / 13.0, 12 / 13.0});
  expect_first_step(LarsMomentum{.lars_coeff = 1, .weight_decay = 0.5}, {}, {{3, 4}}, {{4, 3}},
                    {11 / 3.0, 10 / 3.0});
  Lamb lamb;
  lamb.weight_decay = lamb.epsilon = 0;
  expect_first_step(lamb, {}, {{3, 4}}, {{4, 3}}, Values(2, 5 / std::numbers::sqrt2));
}

TEST(Servers, ClipTheMeanAndNotEachTrainersGradient) {
  const Variable p = param({0});
  ShardedOptimizer optimizer(ranks(), {p}, SGD{}, {.lr = 1, .clip = ClipByNorm{1}});
  optimizer.minimize(loss_for(p, {own_rank() == 0 ? 10.0 : -1.0}));
  EXPECT_TRUE(near(p, {-1}));
}

TEST(Servers, RunAUsersStagesOnTheirOwnBlocksUnderTheirTags) {
  const Variable p = parameter(iota({rank_count(), 2}), "w");
  Values seen;
  const CustomRegularizer mine{[&](const Variable& block, const Variable& g) {
                                 seen = values_of(block);
                                 EXPECT_EQ(block.attributes().name, "w");
                                 return g + sin(block);
                               },
                               /*elementwise=*/true};
  ShardedOptimizer optimizer(ranks(), {p}, Adam{}, {.clip = ClipByNorm{1}, .regularizer = mine},
                             {.slicing = {.min_block_size = 1}});
  EXPECT_EQ(optimizer.plan().blocks_of(0).at(own_rank()).server, own_rank());
  sum(p).backward();
  const Trace trace;
  optimizer.step();
  EXPECT_EQ(seen, (Values{2.0 * own_rank(), 2.0 * own_rank() + 1}));
  std::vector<std::string> calls;
  for (const OpRecord& record : trace.with_role(OpRole::rpc)) calls.push_back(record.type);
  EXPECT_EQ(calls, (std::vector<std::string>{"send", "sum_norms", "recv"}));
  EXPECT_EQ(trace.with_role(OpRole::rpc).front().parameters, std::vector<std::string>{"w"});
  EXPECT_EQ(trace.with_tag("regularization").at(0).type, "sin");
  EXPECT_EQ(trace.with_tag("update").at(0).type, "Adam");
}

TEST(Servers, AStageThatThrowsOnOneChangesNothingAnywhere) {
  for (const Mode& mode : server_modes()) {
    const Variable p = param({1, 2, 3, 4});
    const CustomRegularizer picky{[](const Variable& block, const Variable& g) {
                                    if (values_of(block).back() == 4 && values_of(g).back() == 0)
                                      throw Error("not zero, please");
                                    return g;
                                  },
                                  /*elementwise=*/true};
    run_in(mode, {p}, Momentum{}, {.lr = 1, .regularizer = picky},
           [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
             EXPECT_ERROR(optimizer.minimize(loss_for(p, {1, 1, 1, 0})), "not zero, please");
             optimizer.minimize(loss_for(p, {1, 1, 1, 2}));
             EXPECT_TRUE(near(p, {0, 1, 2, 2}));
             EXPECT_TRUE(near(optimizer.slot(p, "velocity"), {1, 1, 1, 2}));
           });
  }
}

TEST(Servers, AFailureBeforeTheStepOnOneTrainerReachesAllAndTheyGoOn) {
  for (const Mode& mode : server_modes()) {
    Variables params{param({0}), dist::table(2, 1, {.stddev = 0})};
    std::string fault;
    const auto meet = [&](const char* place) {
      if (own_rank() == 0 && fault == place) throw Error(fault);
    };
    params[0].register_hook([&](const Variable& /*grad*/) { meet("a hook"); });
    const auto schedule = [&](int64_t /*n*/) { return meet("a schedule"), 1.0; };
    run_in(mode, params, SGD{}, {.lr = schedule},
           [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
             const auto step = [&] {
               const Tensor id = Tensor::full({1}, own_rank() == 0 && fault == "77" ? 77 : 0,
                                              DType::i64, Device::cpu());
               optimizer.minimize(sum(params[0]) + sum(embedding(params[1], id)));
             };
             for (const char* place : {"a hook", "a schedule", "77"}) {
               fault = place;
               EXPECT_ERROR(step(), place);
             }
             fault.clear();
             step();
             EXPECT_TRUE(near(params[0], {-1}));
           });
    EXPECT_ERROR(
        ShardedOptimizer(ranks(), {param({1})}, SGD{},
                         {.clip = ClipByNorm{own_rank() == 0 ? -1.0 : 1.0}}, mode.servers()),
        "max_norm is -1");
  }
}

TEST(Servers, OneTrainerMayKeepTheirCommunicator) {
  std::optional<Communicator> kept;
  run_with({ranks(), {param({1})}, SGD{}, {}, {1}},
           [&](Optimizer& /*optimizer*/, const Communicator& trainers) {
             if (own_rank() == 0) kept = trainers;
           });
  EXPECT_EQ(ranks().all_reduce(kept ? 1.0 : 0.0), 1);
}

TEST(Servers, FollowWhatTheTrainersChangeBetweenSteps) {
  for (const Mode& mode : server_modes()) {
    Variables params{param({1, 1}), param({1, 1}), param({1, 1}), param({5, 5})};
    ShardedOptimizer sharded(ranks(), {params[0], params[1], params[2]}, SGD{},
                             {.lr = 1, .clip = ClipByValue{-1, 1}}, mode.servers());
    sharded.add_group({params[3]}, Momentum{}, {.lr = 0.5});
    run_with(std::move(sharded), [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
      const auto loss = [&] { return sum(concat(params, 0)) * 2; };
      optimizer.minimize(loss());
      optimizer.set_learning_rate(0.25, 0);
      params[0].value().fill(10);
      params[0].attributes().lr_scale = 2;
      params[1].attributes().trainable = false;
      params[2].attributes().need_clip = false;
      EXPECT_EQ(optimizer.minimize(loss()).lr, 0.25);
      EXPECT_TRUE(near(concat(params, 0), {9.5, 9.5, 0, 0, -0.5, -0.5, 2.1, 2.1}));
    });
  }
}

TEST(Servers, ALazyStepMovesOnlyItsRows) {
  const Variable table = parameter(Tensor::zeros({100'000, 1}));
  ShardedOptimizer optimizer(ranks(), {table}, Adam{}, {.sparse = SparseUpdate::lazy});
  const int64_t sent = ranks().bytes_sent();
  optimizer.minimize(sum(embedding(table, ids({3, 99'999}), {.sparse = true})));
  EXPECT_TRUE(near(embedding(table, ids({3, 4, 99'999})), {-1e-3, 0, -1e-3}));
  if (!current_device().is_cpu()) return;
  EXPECT_LT(ranks().bytes_sent() - sent, 3000);
}

TEST(Servers, HoldAboutOneNthOfTheState) {
  nn::Sequential model(nn::Linear(784, 256), nn::Linear(256, 128), nn::Linear(128, 10));
  const auto in_use = [] { return static_cast<double>(memory_stats().in_use_bytes); };
  const double before = in_use();
  const Optimizer whole(model.parameters(), Adam{});
  const double of_whole = in_use() - before;
  ShardedOptimizer sharded(ranks(), model.parameters(), Adam{});
  sharded.minimize(sum(model(Tensor::ones({1, 784}))));
  const double share = (in_use() - before - of_whole) / of_whole;
  RecordProperty("share", std::to_string(share));
  EXPECT_NEAR(share * rank_count(), 1, 0.1);
}

TEST(Servers, OptionsThatDifferAreRefusedOnAll) {
  const Variables params{param({1, 2})};
  const auto differing = [](auto usual, auto last) { return is_last_rank() ? last : usual; };
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, Adam{.beta2 = differing(0.999, 0.99)}), "disagree",
               "Adam");
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, Adam{.epsilon = differing(1e-8, 1e-7)}),
               "disagree", "Adam");
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, SGD{}, {.clip = ClipByNorm{differing(1.0, 2.0)}}),
               "ClipByNorm(1)", "ClipByNorm(2)");
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, SGD{}, {}, {differing(0, 1)}), "0 dedicated",
               "1 dedicated");
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, SGD{}, {}, {rank_count()}), "one must train");
  EXPECT_ERROR(ShardedOptimizer(ranks(), params, SGD{}, {.sparse = SparseUpdate::catch_up}),
               "catch_up is for a plain Optimizer");
  ShardedOptimizer optimizer(ranks(), params, SGD{}, {.lr = differing(1.0, 2.0)},
                             {.slicing = {.min_block_size = 1}});
  EXPECT_ERROR(optimizer.minimize(sum(params[0])), "disagree", "step 1 at rate 1,",
               "step 1 at rate 2,");
  optimizer.set_learning_rate(1);
  set_clip(params[0], CustomClip{[](const Variable& /*p*/, const Variable& g) { return g; }});
  EXPECT_ERROR(optimizer.minimize(sum(params[0])), "elementwise");
  EXPECT_TRUE(near(params[0], {1, 2}));
  EXPECT_ERROR(optimizer.serve(), "trains");
  EXPECT_ERROR(StepInBackward(optimizer), "other processes");
}

TEST(Servers, OneThatOnlyServesDoesNothingElse) {
  {
    ShardedOptimizer optimizer(ranks(), {param({1})}, SGD{}, {}, {.dedicated_servers = 1});
    EXPECT_EQ(optimizer.is_server(), is_last_rank());
    if (optimizer.is_server()) {
      EXPECT_ERROR(optimizer.step(), "only serves");
      EXPECT_ERROR(optimizer.trainers(), "only serves");
    }
  }
  ranks().barrier();
  ShardedOptimizer optimizer(ranks(), {param({1})}, SGD{}, {}, {.dedicated_servers = 1});
  if (optimizer.is_server()) {
    EXPECT_ERROR(optimizer.serve(), "'barrier'", "trainers()");
    return;
  }
  ranks().barrier();
}

}  // namespace
}  // namespace reel::test
