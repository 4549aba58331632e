#include <reel/optim/lbfgs.h>

#include "dist/on_ranks.h"

namespace reel::test {
namespace {

// Only the last rank's loss reaches `late`.
struct SharedFit {
  Variable loss_of(int rank) const {
    const Variable loss = sum(pow(early - tensor({1.0 * rank, -2.0 * rank}, DType::f64), 4));
    return rank + 1 < rank_count() ? loss : loss + sum(pow(late - sum(early), 2));
  }
  Variable values() const { return concat({early, late}, 0).detach(); }

  Variable early = parameter(tensor({3, 1}, DType::f64), "early");
  Variable late = parameter(tensor({2}, DType::f64), "late");
  Variables params{early, late};
};

TEST(LbfgsOnRanks, MinimizesTheMeanOfTheLosses) {
  const SharedFit alone;
  const SharedFit shared;
  const Variable buffer = tensor({0});
  const dist::DataParallel parallel(ranks(), shared.params, {.buffers = {buffer}});
  optim::LBFGS reference(alone.params, {.max_iter = 4});
  optim::LBFGS optimizer(shared.params, {.max_iter = 4});
  for (int call = 0; call < 2; ++call) {
    const double expected = reference.minimize([&] {
      Variable total = alone.loss_of(0);
      for (int rank = 1; rank < rank_count(); ++rank) total = total + alone.loss_of(rank);
      return total / rank_count();
    });
    const double last = optimizer.minimize([&] {
      buffer.value().fill(own_rank() + 1);
      return shared.loss_of(own_rank());
    });
    EXPECT_NEAR(last, expected, 1e-9);
    EXPECT_TRUE(near(shared.values(), values_of(alone.values()), 1e-9));
    EXPECT_TRUE(same_on_all(ranks(), shared.values()));
    EXPECT_TRUE(near(buffer, {1}, 0));
    EXPECT_FALSE(shared.early.grad().defined());
  }
}

TEST(LbfgsOnRanks, AllUndoACallThatFailsOnOne) {
  const SharedFit fit;
  const dist::DataParallel parallel(ranks(), fit.params);
  optim::LBFGS optimizer(fit.params);
  int evaluations = 0;
  const auto loss = [&] {
    if (++evaluations == 4 && is_last_rank()) throw Error("no more data");
    return fit.loss_of(own_rank());
  };
  EXPECT_ERROR(optimizer.minimize(loss), "no more data");
  EXPECT_ERROR(optimizer.minimize([&] { return loss() * (is_last_rank() ? kNaN : 1); }), "finite");
  EXPECT_TRUE(near(fit.values(), {3, 1, 2}, 0));
  optimizer.minimize(loss);
  EXPECT_TRUE(near(fit.late, {sum(fit.early).item()}, 0, 1e-2));
}

TEST(LbfgsOnRanks, AllUndoACallWhoseOptionsDiffer) {
  if (rank_count() == 1) GTEST_SKIP() << "it needs two ranks";
  const SharedFit fit;
  const dist::DataParallel parallel(ranks(), fit.params);
  const auto loss = [&] { return fit.loss_of(own_rank()); };
  optim::LBFGS uneven(fit.params, {.lr = is_last_rank() ? 0.5 : 1, .max_eval = 1});
  EXPECT_ERROR(uneven.minimize(loss), "drifted apart");
  EXPECT_ERROR(optim::LBFGS(fit.params, {.max_iter = 2 + own_rank()}).minimize(loss), "evaluation");
  EXPECT_TRUE(near(fit.values(), {3, 1, 2}, 0));
}

TEST(LbfgsOnRanks, RefusesParametersThatWouldDrift) {
  if (rank_count() == 1) GTEST_SKIP() << "it needs two ranks";
  const SharedFit fit;
  optim::LBFGS optimizer(fit.params);
  const auto loss = [&] { return fit.loss_of(own_rank()); };
  {
    const dist::DataParallel parallel(ranks(), {fit.early});
    EXPECT_ERROR(optimizer.minimize(loss), "'late' is not in the DataParallel");
  }
  const Variable table = dist::table(8, 2, {.name = "table"});
  const dist::ShardedOptimizer sharded(ranks(), {fit.early, table}, optim::SGD{});
  EXPECT_ERROR(optimizer.minimize(loss), "'early' belongs to a ShardedOptimizer");
  EXPECT_ERROR(optim::LBFGS({table}), "LBFGS", "'table' is a distributed table");
}

}  // namespace
}  // namespace reel::test
