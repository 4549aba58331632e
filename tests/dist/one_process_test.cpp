// N ranks on N equal parts of a batch give what one process gives on all of it.

#include "dist/on_ranks.h"
#include "support/rule_list.h"

namespace reel::test {
namespace {

using namespace optim;

struct TinyModel {
  enum class Table { dense, sparse, distributed };

  TinyModel(Table table_kind, uint64_t seed, DType dtype, bool has_only_matrices)
      : is_sparse(table_kind != Table::dense) {
    Generator random(seed);
    for (Shape shape : {Shape{17, 3}, Shape{5, 3}, Shape{5}, Shape{}, Shape{2}}) {
      if (has_only_matrices && shape.rank() < 2) shape = {1, shape.numel()};
      params.push_back(parameter(random.randn(shape, dtype), "p" + std::to_string(params.size())));
    }
    params[0].attributes().is_distributed = table_kind == Table::distributed;
    params[2].attributes().need_clip = false;
    params[3].attributes().lr_scale = 0.5;
  }

  // The last parameter is never used, and each batch leaves out rows of the table.
  Variable loss(int step, int64_t part, int64_t parts) const {
    Generator random(100 + step);
    const auto own = [&](const Tensor& all) {
      return all.slice(0, 12 / parts * part, 12 / parts * (part + 1));
    };
    const Tensor rows = own((random.rand({12}) * 17).value().to(DType::i64));
    const Tensor targets = own(random.randn({12, 5}, params[0].dtype()));
    const Variable hidden = embedding(params[0], rows, {.sparse = is_sparse});
    return mse_loss(linear(hidden, params[1], flatten(params[2])) * params[3], targets);
  }

  Variables values() const {
    Variables all = params;
    all[0] = embedding(params[0], arange(17)).detach();
    return all;
  }

  bool is_sparse;
  Variables params;
};

constexpr int kSteps = 3;

template <class Rule>
void expect_like_one_process(const Rule& rule, const Options& options, TinyModel::Table table,
                             DType dtype = DType::f32, double tolerance = 1e-5,
                             const RuleTraits& traits = {}) {
  TinyModel alone(table, 0, dtype, traits.refuses_vectors);
  Optimizer reference(alone.params, rule, options);
  const auto reference_training = reference.training();
  std::vector<StepResult> results;
  results.reserve(kSteps);
  for (int step = 0; step < kSteps; ++step)
    results.push_back(reference.minimize(alone.loss(step, 0, 1)));

  for (const Mode& mode : table == TinyModel::Table::distributed ? server_modes() : all_modes()) {
    const TinyModel model(table, own_rank(), dtype, traits.refuses_vectors);
    run_in(mode, model.params, rule, options,
           [&](Optimizer& optimizer, const dist::Communicator& trainers) {
             const auto training = optimizer.training();
             for (int step = 0; step < kSteps; ++step) {
               const StepResult result =
                   optimizer.minimize(model.loss(step, trainers.rank(), trainers.size()));
               const double norm = results[step].grad_norm.value_or(0);
               EXPECT_NEAR(result.grad_norm.value_or(0), norm, tolerance * norm);
             }
             const Variables values = model.values();
             const Variables expected = alone.values();
             for (size_t i = 0; i < values.size(); ++i) {
               EXPECT_TRUE(near(values[i], values_of(expected[i]), tolerance, tolerance))
                   << "parameter " << i;
               EXPECT_TRUE(same_on_all(trainers, values[i]));
             }
           });
  }
}

const std::vector<Clip>& every_clip() {
  static const std::vector<Clip> clips{
      {},
      ClipByValue{-0.05, 0.1},
      ClipByNorm{0.2},
      ClipByGlobalNorm{0.3},
      CustomClip{[](const Variable& /*p*/, const Variable& g) { return tanh(g * 4) / 4; },
                 /*elementwise=*/true}};
  return clips;
}

const std::vector<Regularizer>& every_regularizer() {
  static const std::vector<Regularizer> regularizers{
      {},
      L1Decay{0.01},
      L2Decay{0.1},
      CustomRegularizer{[](const Variable& p, const Variable& g) { return g + 0.05 * p * p * p; },
                        /*elementwise=*/true}};
  return regularizers;
}

// All of it takes minutes under a sanitizer, so a build that is not optimized takes a part.
// equal_gradients_test.cpp has the rules that amplify rounding, and what the others refuse.
TEST(LikeOneProcess, EveryRuleWithEachClipAndRegularizer) {
  using Table = TinyModel::Table;
  int64_t number = 0;
  for_each_rule([&](const char* name, const auto& rule, const RuleTraits& traits) {
    if (traits.amplifies_rounding) return;
    for (const Clip& clip : every_clip()) {
      for (const Regularizer& regularizer : every_regularizer()) {
        for (const auto& [table, sparse] : {std::pair{Table::dense, SparseUpdate::exact},
                                            {Table::sparse, SparseUpdate::exact},
                                            {Table::sparse, SparseUpdate::lazy},
                                            {Table::distributed, SparseUpdate::exact},
                                            {Table::distributed, SparseUpdate::lazy}}) {
          if (sparse == SparseUpdate::lazy && traits.refuses_lazy()) continue;
          if (table == Table::distributed && traits.refuses_distributed_tables()) continue;
          if (++number % REEL_ONE_CASE_IN != 0) continue;
          SCOPED_TRACE(testing::Message()
                       << name << ", clip " << clip.index() << ", regularizer "
                       << regularizer.index() << ", table " << static_cast<int>(table)
                       << ", update " << static_cast<int>(sparse));
          expect_like_one_process(
              rule, {.lr = 0.02, .clip = clip, .regularizer = regularizer, .sparse = sparse}, table,
              DType::f32, 1e-5, traits);
        }
      }
    }
  });
}

TEST(LikeOneProcess, InOtherDtypesAndUnderASchedule) {
  const Options options{.lr = [](int64_t n) { return 0.1 / static_cast<double>(n + 1); },
                        .clip = ClipByGlobalNorm{0.3}};
  for (const auto table : {TinyModel::Table::sparse, TinyModel::Table::distributed}) {
    expect_like_one_process(Lamb{}, options, table, DType::f64, 1e-12);
    expect_like_one_process(Momentum{}, options, table, DType::f16, 4e-3);
    expect_like_one_process(Momentum{}, options, table, DType::bf16, 3e-2);
  }
}

TEST(LikeOneProcess, WithAUsersClipThatNeedsTheWholeGradient) {
  const CustomClip by_largest{
      [](const Variable& /*p*/, const Variable& g) { return g / max(abs(g)); }};
  expect_like_one_process(SGD{}, {.lr = 0.1, .clip = by_largest}, TinyModel::Table::sparse);
}

TEST(LikeOneProcess, WithAUsersRegularizerThatNeedsTheWholeParameter) {
  const CustomRegularizer by_norm{
      [](const Variable& p, const Variable& g) { return g + p / norm(p); }};
  for (const Mode& mode : all_modes()) {
    const Variable p = parameter(Tensor::ones({16, 16}));
    run_in(mode, {p}, SGD{}, {.lr = 1, .regularizer = by_norm},
           [&](Optimizer& optimizer, const dist::Communicator& /*trainers*/) {
             optimizer.minimize(sum(p) * 0);
             EXPECT_TRUE(near(p, Values(256, 1 - 1 / 16.0)));
           });
  }
  EXPECT_ERROR(
      dist::ShardedOptimizer(ranks(), {dist::table(4, 2)}, SGD{}, {.regularizer = by_norm}),
      "elementwise");
}

TEST(LikeOneProcess, WithAParameterThatOneRankUsesAndOneThatNoneDoes) {
  for (const Mode& mode : all_modes()) {
    const Variables params{param({1}), param({1}), param({1})};
    run_in(mode, params, SGD{}, {.lr = 0.1, .regularizer = L2Decay{0.5}},
           [&](Optimizer& optimizer, const dist::Communicator& trainers) {
             const Variable of_all = loss_for(params[2], {1});
             optimizer.minimize(trainers.rank() == 0
                                    ? of_all + loss_for(params[0], {1.0 * trainers.size()})
                                    : of_all);
             EXPECT_TRUE(near(params[0], {0.85}));
             EXPECT_TRUE(near(params[1], {1}));
           });
  }
}

TEST(LikeOneProcess, WithAGradientThatIsSparseOnSomeRanks) {
  for (const Mode& mode : all_modes()) {
    const Variable table = parameter(Tensor::zeros({4, 1}));
    run_in(mode, {table}, SGD{}, {.lr = 1},
           [&](Optimizer& optimizer, const dist::Communicator& trainers) {
             const double n = trainers.size();
             optimizer.minimize(sum(embedding(table, ids({trainers.rank() == 0 ? 0 : 3}),
                                              {.sparse = trainers.rank() > 0})));
             EXPECT_TRUE(near(table, {-1 / n, 0, 0, (1 - n) / n}));
           });
  }
}

TEST(LikeOneProcess, ANonFiniteGradientOnOneRankFailsOrSkipsOnAll) {
  for (const Mode& mode : all_modes()) {
    for (const OnNonFinite policy : {OnNonFinite::fail, OnNonFinite::skip}) {
      const Variable p = parameter(Tensor::ones({4}), "p");
      run_in(mode, {p}, SGD{}, {.lr = 1, .clip = ClipByNorm{10}, .on_non_finite = policy},
             [&](Optimizer& optimizer, const dist::Communicator& trainers) {
               const Variable bad =
                   loss_for(p, {1, 1, 1, trainers.rank() == trainers.size() - 1 ? kInf : 1});
               if (policy == OnNonFinite::skip) {
                 EXPECT_FALSE(optimizer.minimize(bad).applied);
               } else {
                 EXPECT_ERROR((optimizer.minimize(bad), optimizer.applied_steps()), "'p'",
                              "an infinity");
               }
               EXPECT_TRUE(near(p, {1, 1, 1, 1}));
               optimizer.minimize(loss_for(p, {1, 2, 3, 4}));
               EXPECT_TRUE(near(p, {0, -1, -2, -3}));
               EXPECT_EQ(optimizer.applied_steps(), 1);
             });
    }
  }
}

TEST(LikeOneProcess, WithALossScaler) {
  for (const Mode& mode : all_modes()) {
    const Variable p = param({1, 1}, DType::f16);
    run_in(
        mode, {p}, SGD{}, {.lr = 0.25},
        [&](Optimizer& optimizer, const dist::Communicator& trainers) {
          LossScaler scaler({.initial_scale = 32768});
          EXPECT_FALSE(
              scaler.minimize(optimizer, loss_for(p, {1, trainers.rank() == 0 ? 4.0 : 1})).applied);
          EXPECT_TRUE(scaler.minimize(optimizer, loss_for(p, {1, 2})).applied);
          EXPECT_EQ(scaler.factor(), 16384);
          EXPECT_TRUE(near(p, {0.75, 0.5}));
        });
  }
}

TEST(LikeOneProcess, WithManySmallGradientsInBf16) {
  for (const Mode& mode : all_modes()) {
    const Variable p = param({0, 0}, DType::bf16);
    run_in(mode, {p}, SGD{}, {.lr = 1},
           [&](Optimizer& optimizer, const dist::Communicator& /*trainers*/) {
             loss_for(p, {1, 1}).backward();
             for (int pass = 0; pass < 8; ++pass) loss_for(p, {0x1p-10, 0x1p-10}).backward();
             optimizer.step();
             EXPECT_TRUE(near(p, Values(2, -1 - 0x1p-7)));
           });
  }
}

TEST(LikeOneProcess, WithGradientsThatOnlyALossScaleKeepsInF16) {
  for (const Mode& mode : all_modes()) {
    const Variable p = param({0, 0}, DType::f16);
    run_in(mode, {p}, SGD{}, {.lr = 0x1p30},
           [&](Optimizer& optimizer, const dist::Communicator& /*trainers*/) {
             LossScaler({.initial_scale = 0x1p20})
                 .minimize(optimizer, sum(cast(p, DType::f32)) * 0x1p-30);
             EXPECT_TRUE(near(p, {-1, -1}));
           });
  }
}

TEST(LikeOneProcess, ModelsThatDifferAreRefusedOnAll) {
  const std::string last = "rank " + std::to_string(rank_count() - 1);
  const Variable usual = parameter(Tensor::full({2}, own_rank()), "w");
  const std::vector<std::pair<Variables, std::string>> others{
      {{parameter(Tensor::ones({2}), "v")}, "'v'"},
      {{parameter(Tensor::ones({3}), "w")}, "[3]"},
      {{parameter(Tensor::ones({2}, DType::f64), "w")}, "f64"},
      {{usual, param({1})}, "nothing more"}};
  for (const Mode& mode : all_modes()) {
    for (const auto& other : others) {
      EXPECT_ERROR(run_in(mode, is_last_rank() ? other.first : Variables{usual}, SGD{}, {}, {}),
                   "disagree", last, other.second);
    }
  }
  EXPECT_TRUE(near(usual, Values(2, own_rank())));
}

}  // namespace
}  // namespace reel::test
