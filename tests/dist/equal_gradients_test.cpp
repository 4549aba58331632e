// Where the mean of the ranks' gradients is exact, every rule gives the bits of one process.

#include "dist/on_ranks.h"
#include "support/rule_list.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace optim;
using dist::Communicator;

constexpr int64_t kTableRows = 7;

// A table comes first.
Variables leaves_for(const RuleTraits& traits, DType dtype, bool is_distributed = false) {
  std::vector<Shape> shapes{{kTableRows, 35}, {5, 2, 3}, {1, 3}};
  if (!traits.refuses_vectors) shapes.insert(shapes.end(), {Shape{5}, Shape{}});
  Generator generator(1);
  Variables params;
  for (const Shape& shape : shapes)
    params.push_back(parameter(generator.randn(shape, dtype), "p" + std::to_string(params.size())));
  params[0].attributes().is_distributed = is_distributed;
  return params;
}

// The gradients are small whole numbers.
void take_exact_steps(Optimizer& optimizer, int count) {
  const auto training = optimizer.training();
  for (int i = 0; i < count; ++i) {
    const int64_t step = optimizer.applied_steps();
    Generator generator(step);
    Variables read = optimizer.parameters();
    read[0] = embedding(read[0], ids({step % 3, 3, 6}), {.sparse = true});
    Variables terms;
    for (const Variable& x : read)
      terms.push_back(sum(x * cast(cast(generator.randn(x.shape()) * 4, DType::i64), x.dtype())));
    optimizer.minimize(sum(stack(terms, 0)));
  }
}

void expect_same_values(const RuleTraits& traits, Variables params, const Variables& expected) {
  params[0] = embedding(params[0], arange(kTableRows));
  for (size_t i = 0; i < params.size(); ++i) {
    // A norm is summed share by share, and its last bit can turn the chance in each rounding.
    const double of_norms = params[i].dtype() == DType::f32 ? 1e-5 : 0x1p-5;
    const double tolerance = traits.takes_norms ? of_norms : 0;
    EXPECT_TRUE(near(params[i], values_of(expected[i]), tolerance, tolerance)) << "parameter " << i;
  }
}

template <class Rule>
void expect_bits_of_one_process(const Rule& rule, const RuleTraits& traits, DType dtype,
                                const Options& options) {
  SCOPED_TRACE(to_string(dtype));
  const Variables alone = leaves_for(traits, dtype);
  Optimizer reference(alone, rule, options);
  for (const int count : {2, 1}) take_exact_steps(reference, count);
  for (const Mode& mode : all_modes()) {
    for (const bool is_distributed : {false, true}) {
      if (is_distributed && (!mode.has_servers || traits.refuses_distributed_tables())) continue;
      const Variables params = leaves_for(traits, dtype, is_distributed);
      run_in(mode, params, rule, options, [&](Optimizer& optimizer, const Communicator& /*all*/) {
        for (const int count : {2, 1}) take_exact_steps(optimizer, count);
        expect_same_values(traits, params, alone);
      });
    }
  }
}

TEST(EqualGradients, GiveTheBitsOfOneProcessAlsoUnderStochasticRounding) {
  for_each_rule([](const char* name, const auto& rule, const RuleTraits& traits) {
    SCOPED_TRACE(name);
    expect_bits_of_one_process(rule, traits, DType::bf16,
                               {.lr = 0.05, .rounding = StochasticRounding{5}});
    if (!traits.amplifies_rounding && !traits.is_schedule_free) return;
    expect_bits_of_one_process(
        rule, traits, DType::f32,
        {.lr = 0.05,
         .clip = ClipByValue{-3, 5},
         .regularizer = L2Decay{0.1},
         .sparse = traits.refuses_lazy() ? SparseUpdate::exact : SparseUpdate::lazy});
  });
}

class EqualGradientsInFiles : public WithFiles {};

TEST_F(EqualGradientsInFiles, SlotsOfAnyShapeMoveBetweenServersAndOneProcess) {
  const std::string path = folder() + "/run";
  for_each_rule([&](const char* name, const auto& rule, const RuleTraits& traits) {
    if (traits.reach == RuleTraits::Reach::element && !traits.is_schedule_free) return;
    SCOPED_TRACE(name);
    const Options options{.lr = ExponentialDecay{0.1, 1, 0.5}};
    const Variables unbroken = leaves_for(traits, DType::bf16);
    Optimizer reference(unbroken, rule, options);
    for (const int count : {2, 1, 2}) take_exact_steps(reference, count);
    const auto checkpoint_of = [](Optimizer& optimizer) {
      io::Checkpoint checkpoint;
      checkpoint.add("model", optimizer.parameters()).add("optimizer", optimizer);
      return checkpoint;
    };
    for (const Mode& mode : server_modes()) {
      const auto on_servers = [&](const Training& train) {
        run_in(mode, leaves_for(traits, DType::bf16, !traits.refuses_distributed_tables()), rule,
               options, train);
      };
      on_servers([&](Optimizer& optimizer, const Communicator& /*trainers*/) {
        take_exact_steps(optimizer, 2);
        checkpoint_of(optimizer).save(path);
      });
      if (own_rank() == 0) {
        Optimizer alone(leaves_for(traits, DType::bf16), rule, options);
        checkpoint_of(alone).load(path);
        take_exact_steps(alone, 1);
        checkpoint_of(alone).save(path);
      }
      on_servers([&](Optimizer& optimizer, const Communicator& /*trainers*/) {
        take_exact_steps(optimizer, 1);
        checkpoint_of(optimizer).load(path);
        take_exact_steps(optimizer, 2);
        expect_same_values(traits, optimizer.parameters(), unbroken);
      });
    }
  });
}

TEST(EqualGradients, WhatARuleCannotDoIsRefusedOnAllRanks) {
  for_each_rule([](const char* name, const auto& rule, const RuleTraits& traits) {
    SCOPED_TRACE(name);
    for (const Mode& mode : all_modes()) {
      if (traits.refuses_distributed_tables() && mode.has_servers) {
        EXPECT_ERROR(run_in(mode, leaves_for(traits, DType::f32, true), rule, {}, {}), "'p0'",
                     "distributed table");
      }
      if (!traits.refuses_lazy()) continue;
      run_in(mode, leaves_for(traits, DType::f32), rule, {.sparse = SparseUpdate::lazy},
             [](Optimizer& optimizer, const Communicator& /*trainers*/) {
               EXPECT_ERROR(take_exact_steps(optimizer, 1), "'p0'", "cannot be lazy");
             });
    }
  });
}

TEST(EqualGradients, OnlyATensorRuleKeepsItsParameterInOneBlock) {
  const auto blocks_under = [](const auto& rule) {
    const dist::ShardedOptimizer optimizer(ranks(), {parameter(Tensor::ones({12, 4}))}, rule, {},
                                           {.slicing = {.min_block_size = 1}});
    return std::ssize(optimizer.plan().blocks_of(0));
  };
  EXPECT_EQ(blocks_under(UsersTensorRule{}), 1);
  EXPECT_EQ(blocks_under(RowwiseAdagrad{}), rank_count());
  EXPECT_EQ(blocks_under(Adam8bit{}), rank_count());
}

TEST(EqualGradients, RanksWhoseOptionsDifferAreRefused) {
  const auto make = [](const auto& rule, uint64_t seed) {
    return dist::ShardedOptimizer(ranks(), {parameter(Tensor::ones({2, 2}))}, rule,
                                  {.rounding = StochasticRounding{seed}});
  };
  const double own = is_last_rank() ? 0.5 : 0.9;
  EXPECT_ERROR(make(SGD{}, own_rank()), "disagree", "StochasticRounding");
  EXPECT_ERROR(make(Muon{.momentum = own}, 0), "disagree", "Muon");
  EXPECT_ERROR(make(Adam8bit{.beta1 = own}, 0), "disagree", "Adam8bit");
  EXPECT_ERROR(make(RowwiseAdagrad{.epsilon = own}, 0), "disagree", "RowwiseAdagrad");
  EXPECT_ERROR(make(ScheduleFreeAdamW{.beta1 = own}, 0), "disagree", "ScheduleFreeAdamW");
}

struct NoisyDescent {
  static constexpr const char* name = "NoisyDescent";
  static std::vector<Slot> slots(const Shape& /*shape*/) { return {}; }
  static void update(Variable& p, const Variable& g, std::span<Variable> /*slots*/,
                     const Step& step) {
    p -= step.lr * (g + Tensor::randn(p.shape(), step.dtype));
  }
};

TEST(EqualGradients, ARuleMayDrawRandomNumbersOnRanksWithTheirOwnSeeds) {
  const Variable p = param({1, 2});
  seed(own_rank());
  const Generator::Words before = random_state().words();
  dist::ShardedOptimizer optimizer(ranks(), {p}, NoisyDescent{});
  EXPECT_EQ(random_state().words(), before);
  optimizer.minimize(sum(p));
  EXPECT_TRUE(same_on_all(ranks(), p));
}

TEST(EqualGradients, ATensorRuleThatOverflowsOnItsServerIsSkippedOrRefusedOnAll) {
  for (const Mode& mode : all_modes()) {
    for (const OnNonFinite policy : {OnNonFinite::skip, OnNonFinite::fail}) {
      const Variables params{parameter(Tensor::ones({4}), "a"), parameter(Tensor::ones({4}), "b")};
      run_in(mode, params, UsersTensorRule{}, {.on_non_finite = policy},
             [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
               const Variable loss = sum(params[0]) + sum(params[1]) * 1e25;
               if (policy == OnNonFinite::skip) {
                 EXPECT_FALSE(optimizer.minimize(loss).applied);
               } else {
                 EXPECT_ERROR(optimizer.minimize(loss), "'b'", "nothing was changed");
               }
               EXPECT_TRUE(near(params[0], Values(4, 1), 0));
               EXPECT_TRUE(near(optimizer.slot(params[0], "energy"), {1}, 0));
             });
    }
  }
}

TEST(EqualGradients, AScheduleFreeStepOutsideItsScopeIsRefusedAndTheNextGoesOn) {
  for (const Mode& mode : all_modes()) {
    const Variable p = param({1, 1});
    run_in(mode, {p}, ScheduleFreeAdamW{}, {.lr = 0.5},
           [&](Optimizer& optimizer, const Communicator& /*trainers*/) {
             EXPECT_ERROR(optimizer.minimize(sum(p)), "optimizer.training()");
             const auto training = optimizer.training();
             optimizer.minimize(sum(p));
             EXPECT_TRUE(near(p, {0.5, 0.5}));
           });
  }
}

TEST(EqualGradients, AServerMayBeInsideTheTrainingScopeToo) {
  const Variable p = param({1, 1});
  dist::ShardedOptimizer optimizer(ranks(), {p}, ScheduleFreeAdamW{}, {.lr = 0.25},
                                   {.dedicated_servers = 1});
  {
    const auto training = optimizer.training();
    if (optimizer.is_server()) return optimizer.serve();
    for (int step = 0; step < 2; ++step) optimizer.minimize(sum(p));
  }
  EXPECT_TRUE(near(p, {0.625, 0.625}));
}

}  // namespace
}  // namespace reel::test
