#include <reel/optim/lbfgs.h>

#include <cmath>
#include <map>
#include <stdexcept>

#include "support/golden.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using optim::LBFGS;
using optim::LBFGSOptions;

Variable valley_loss(const Variable& x) {
  const Variable head = slice(x, 0, 0, -1);
  return sum(100 * pow(slice(x, 0, 1, x.numel()) - pow(head, 2), 2) + pow(1 - head, 2));
}

Variable bowl_around(const Variable& x, double centre) { return sum(pow(x - centre, 2)); }

Tensor joined_values(const Variables& params) {
  Variables parts;
  for (const Variable& p : params) parts.emplace_back(p.value().reshape({-1}));
  return concat(parts, 0);
}

// The problems of tools/golden/lbfgs.py.
Variable golden_loss(const std::string& name, const Variables& params) {
  const Variable& x = params[0];
  if (name.starts_with("valley")) return valley_loss(x);
  if (name.starts_with("ripples")) return sum(x * x / 8 + sin(3 * x));
  if (name.starts_with("crease")) return sum(sqrt(x * x + 1e-4) + x / 2);
  const Tensor t = linspace(-1, 1, 9, x.dtype()).reshape({-1, 1});
  return mse_loss(matmul(tanh(matmul(t, x) + params[1]), params[2]), sin(3 * t));
}

LBFGSOptions golden_options(const GoldenCase& golden) {
  LBFGSOptions options;
  const auto read = [&]<class Number>(const char* name, Number& option) {
    if (golden.tensors.contains(name)) option = golden.tensors.at(name)[0].item<Number>();
  };
  read("lr", options.lr);
  read("max_iter", options.max_iter);
  if (golden.tensors.contains("max_eval")) read("max_eval", options.max_eval.emplace());
  read("tolerance_grad", options.tolerance_grad);
  read("tolerance_change", options.tolerance_change);
  read("history_size", options.history_size);
  return options;
}

void follow_trials(const GoldenCase& golden) {
  Variables params;
  for (const Tensor& start : golden.tensors.at("start")) params.push_back(parameter(start));
  LBFGS optimizer(params, golden_options(golden));
  for (size_t call = 0; call < golden.tensors.at("end").size(); ++call) {
    SCOPED_TRACE(golden.name + ", call " + std::to_string(call));
    Values losses;
    const double last = optimizer.minimize([&] {
      Variable loss = golden_loss(golden.name, params);
      losses.push_back(loss.item());
      return loss;
    });
    EXPECT_TRUE(near(tensor(losses, DType::f64), values_of(golden.tensors.at("losses")[call]), 1e-6,
                     1e-12));
    EXPECT_TRUE(near(joined_values(params), values_of(golden.tensors.at("end")[call]), 0, 1e-7));
    EXPECT_EQ(last, golden_loss(golden.name, params).item());
  }
}

TEST(Lbfgs, MakesEachOfPyTorchsTrials) {
  for (const GoldenCase& golden : read_golden("lbfgs.txt"))
    for_each_instruction_set([&] { follow_trials(golden); });
}

TEST(Lbfgs, FindsTheValleysEndInEachMixOfDtypes) {
  for (const DType first : {DType::f32, DType::f64}) {
    for (const DType second : {DType::f32, DType::f64}) {
      const Variable x = param({-1.2}, first);
      const Variable y = param({1}, second);
      const auto loss = [&] { return valley_loss(concat({cast(x, second), y}, 0)); };
      LBFGS optimizer({x, y}, {.max_iter = 60});
      const double last = optimizer.minimize(loss);
      EXPECT_EQ(last, loss().item());
      EXPECT_TRUE(near(x, {1}, 1e-4));
      EXPECT_TRUE(near(y, {1}, 1e-4));
      EXPECT_EQ(x.dtype(), first);
    }
  }
}

TEST(Lbfgs, KeepsTheDigitsOfF64BesideF32) {
  const Variable narrow = param({0});
  const Variable wide = param({0}, DType::f64);
  LBFGS({narrow, wide}, {.tolerance_grad = 0, .tolerance_change = 0}).minimize([&] {
    return cast(bowl_around(narrow, 2), DType::f64) + 3 * bowl_around(wide, 0.1);
  });
  EXPECT_TRUE(near(wide, {0.1}, 1e-12));
}

TEST(Lbfgs, TakesTheSameStepsInOneCallOrInMany) {
  const Variable at_once = param({-1.2, 1, 0.5});
  const Variable one_by_one = param({-1.2, 1, 0.5});
  LBFGS({at_once}, {.max_iter = 12, .max_eval = 100}).minimize([&] {
    return valley_loss(at_once);
  });
  LBFGS optimizer({one_by_one}, {.max_iter = 1});
  for (int call = 0; call < 12; ++call) optimizer.minimize([&] { return valley_loss(one_by_one); });
  EXPECT_TRUE(same_bits(at_once, one_by_one));
}

TEST(Lbfgs, WritesNothingAtAMinimum) {
  const Variable x = param({3, 3});
  const uint64_t version = x.value().version();
  int evaluations = 0;
  EXPECT_EQ(LBFGS({x}).minimize([&] { return bowl_around(x, 3) + ++evaluations; }), 1);
  EXPECT_EQ(evaluations, 1);
  EXPECT_EQ(x.value().version(), version);
}

TEST(Lbfgs, GoesOnWhereRoundingHidesItsGains) {
  const Variable x = param({1.5});
  EXPECT_EQ(LBFGS({x}, {.lr = 0.5}).minimize([&] { return bowl_around(x, 1) + 1e8; }), 1e8);
  EXPECT_TRUE(near(x, {1}));
}

TEST(Lbfgs, TakesGradientsWhoseSquaresOverflow) {
  const Variable x = param({-1.2, 1});
  LBFGS({x}, {.max_iter = 80}).minimize([&] { return valley_loss(x) * 1e30; });
  EXPECT_TRUE(near(x, {1, 1}, 1e-4));
}

TEST(Lbfgs, DropsAHistoryThatStallsAnotherLoss) {
  const Variable x = param({0, 5}, DType::f64);
  LBFGS optimizer({x});
  optimizer.minimize([&] { return bowl_around(x, 1) * 1e14; });
  optimizer.minimize([&] { return bowl_around(x, 2); });
  EXPECT_TRUE(near(x, {2, 2}));
}

TEST(Lbfgs, MovesOnlyTheFreeParametersThatTheLossReaches) {
  Variable x = param({-1.2, 1});
  Variable frozen = param({5});
  Variable untrainable = param({5});
  Variable still = param({5});
  const Variable unreached = param({kNaN});
  const Variable empty = parameter(Tensor::zeros({0, 3}));
  LBFGS optimizer({frozen, x, unreached, untrainable, empty, x, still});
  frozen.set_stop_gradient(true);
  untrainable.attributes().trainable = false;
  still.attributes().lr_scale = 0;
  const auto others = [&] { return bowl_around(concat({frozen, untrainable, still}, 0), 5.5); };
  optimizer.minimize([&] { return valley_loss(x) + others() + sum(empty); });

  const Variable alone = param({-1.2, 1});
  LBFGS({alone}).minimize([&] { return valley_loss(alone) + 0.75; });
  EXPECT_TRUE(same_bits(x, alone));
  EXPECT_TRUE(near(concat({frozen, untrainable, still, unreached}, 0), {5, 5, 5, kNaN}, 0));

  frozen.set_stop_gradient(false);
  optimizer.minimize(others);
  EXPECT_TRUE(near(frozen, {5.5}));
  EXPECT_TRUE(same_bits(x, alone)) << "The history of the other loss has moved it.";

  still.attributes().lr_scale = 0.5;
  EXPECT_ERROR(optimizer.minimize(others), "lr_scale of 0.5", "1 or 0");
}

TEST(Lbfgs, CountsAGradientThatGoesMissingAsZero) {
  const Variable x = param({0});
  const Variable y = param({0});
  LBFGS({x, y}).minimize(
      [&] { return y.item() < 0.25 ? bowl_around(x, 3) + bowl_around(y, 3) : bowl_around(x, 3); });
  EXPECT_TRUE(near(x, {3}, 1e-4));
}

TEST(Lbfgs, TakesSparseGradientsAsDenseOnes) {
  const auto trained = [](bool is_sparse) {
    const Variable table = parameter(iota({5, 2}) / 4);
    LBFGS({table}).minimize([&] {
      return sum(pow(embedding(table, ids({3, 0, 3}), {.sparse = is_sparse}) - iota({3, 2}), 4));
    });
    return table;
  };
  const Variable table = trained(true);
  EXPECT_TRUE(same_bits(table, trained(false)));
  EXPECT_TRUE(near(select(table, 0, 3), {2, 3}, 1e-2));
  EXPECT_TRUE(near(select(table, 0, 1), {0.5, 0.75}, 0));
}

TEST(Lbfgs, TakesOverATableWhoseRowsLag) {
  SKIP_ON_A_GPU();
  const auto trained = [](optim::SparseUpdate sparse) {
    const Variable table = parameter(iota({4, 2}, DType::f64));
    optim::Optimizer sgd({table}, optim::Momentum{}, {.lr = 0.1, .sparse = sparse});
    const auto step = [&](int64_t id) {
      sgd.minimize(bowl_around(embedding(table, ids({id}), {.sparse = true}), 1));
    };
    for (const int64_t id : {0, 1, 2}) step(id);
    LBFGS({table}).minimize([&] { return bowl_around(embedding(table, ids({0, 3})), 9); });
    step(1);
    return values_of(table);
  };
  EXPECT_TRUE(near(tensor(trained(optim::SparseUpdate::catch_up), DType::f64),
                   trained(optim::SparseUpdate::exact), 1e-12));
}

TEST(Lbfgs, HasTheSameBitsInAnyLayout) {
  const Tensor start = Generator(1).randn({2, 3, 2, 2});
  const auto trained = [&](MemoryFormat format) {
    const Variable x = parameter(start.to(format));
    LBFGS({x}).minimize([&] { return valley_loss(reshape(x, {-1})); });
    EXPECT_TRUE(x.value().is_contiguous(format));
    return x;
  };
  EXPECT_TRUE(same_bits(trained(MemoryFormat::channels_last), trained(MemoryFormat::row_major)));
}

TEST(Lbfgs, FollowsAModuleToAnotherDtype) {
  seed(0);
  nn::Linear model(2, 1);
  const Tensor x = Tensor::randn({8, 2}, DType::f64);
  const auto loss = [&] {
    const Tensor inputs = x.to(model.weight().dtype());
    return mse_loss(model(inputs), sum(inputs, 1, true) / 3);
  };
  LBFGS optimizer(model.parameters(), {.max_iter = 4, .tolerance_grad = 0, .tolerance_change = 0});
  optimizer.minimize(loss);
  model.to(DType::f64);
  for (int call = 0; call < 5; ++call) optimizer.minimize(loss);
  EXPECT_TRUE(near(model.weight(), {1.0 / 3, 1.0 / 3}, 1e-12));
  model.to(DType::bf16);
  EXPECT_ERROR(optimizer.minimize(loss), "LBFGS::minimize", "weight", "bf16", "f32 or f64");
}

TEST(Lbfgs, HasTheSameBitsOnAnyThreadCount) {
  const Tensor start = Generator(2).randn({current_device().is_cpu() ? 150'000 : 500});
  expect_same_on_any_thread_count([&] {
    const Variable x = parameter(start);
    LBFGS({x}, {.max_iter = 3}).minimize([&] { return sum(pow(x * x - 1, 2)); });
    return Variables{x};
  });
}

TEST(Lbfgs, LeavesStoredGradientsAlone) {
  Variable x = param({0, 0});
  const Variable y = param({0});
  const Variable other = param({2});
  x.set_grad(tensor({kNaN, 7}));
  const NoGrad no_grad;
  LBFGS({x, y}).minimize([&] { return bowl_around(x * other, 4) + bowl_around(y, 1); });
  EXPECT_TRUE(near(joined_values({x, y, other}), {2, 2, 1, 2}, 1e-4));
  EXPECT_TRUE(near(x.grad(), {kNaN, 7}, 0));
  EXPECT_FALSE(y.grad().defined());
  EXPECT_FALSE(other.grad().defined());
}

TEST(Lbfgs, RepeatsRandomDrawsWithinACall) {
  const Variable x = parameter(Tensor::zeros({3}));
  LBFGS optimizer({x});
  Generator same(3);
  seed(3);
  for (int call = 0; call < 2; ++call) {
    optimizer.minimize([&] { return mse_loss(x, Tensor::randn({3})); });
    EXPECT_TRUE(near(x, values_of(same.randn({3})), 0, 1e-4));
  }
}

TEST(Lbfgs, StepsBackFromPointsThatAreNotFinite) {
  // Each is least at 0.01, and the first trial is at -0.5.
  const std::map<std::string, std::function<Variable(const Variable&)>> losses{
      {"NaN", [](const Variable& x) { return 100 * x - log(x); }},
      {"a constant infinity",
       [](const Variable& x) {
         return x.item() > 0 ? 100 * x - log(x) : Variable(tensor({kInf}));
       }},
      {"minus infinity",
       [](const Variable& x) { return x.item() > 0 ? 100 * x - log(x) : x - kInf; }},
      {"a low loss with a NaN gradient",
       [](const Variable& x) { return x.item() > 0 ? 100 * x - log(x) : sqrt(0 * x); }}};
  for (const auto& each : losses) {
    const Variable x = param({0.5});
    const double last = LBFGS({x}, {.max_iter = 40}).minimize([&] { return each.second(x); });
    EXPECT_TRUE(near(x, {0.01}, 1e-2)) << each.first;
    EXPECT_EQ(last, each.second(x).item()) << each.first;
  }
}

TEST(Lbfgs, StaysWhereEveryTrialFails) {
  const Variable x = param({0});
  EXPECT_EQ(LBFGS({x}).minimize([&] { return x + (x.item() == 0 ? 2 : kNaN); }), 2);
  EXPECT_TRUE(near(x, {0}, 0));
}

TEST(Lbfgs, KeepsParametersFiniteWhereTheLossWouldLetThemGo) {
  const Variable x = param({0});
  LBFGS({x}, {.lr = 1e39}).minimize([&] { return exp(-x); });
  EXPECT_TRUE(std::isfinite(x.item()));
  EXPECT_GT(x.item(), 10);
}

TEST(Lbfgs, EndsASearchThatCannotSucceedBeforeItsEvaluationsRunOut) {
  for (const bool is_bounded : {true, false}) {
    const Variable x = param({1}, DType::f64);
    int evaluations = 0;
    LBFGS({x}, {.max_iter = 1, .max_eval = 1000, .tolerance_change = 0}).minimize([&] {
      ++evaluations;
      return is_bounded && x.item() < -0.3 ? x + 100 : x * 1;
    });
    EXPECT_LT(evaluations, 1000);
    EXPECT_TRUE(std::isfinite(x.item()));
    EXPECT_LT(x.item(), is_bounded ? -0.2999 : -1e300);
  }
}

TEST(Lbfgs, UndoesACallWhoseLossThrows) {
  const auto trained = [](int failing_evaluation) {
    const Variable x = param({-1.2, 1, 0.5});
    LBFGS optimizer({x}, {.max_iter = 8, .history_size = 3});
    optimizer.minimize([&] { return valley_loss(x); });
    const Tensor before = x.value().clone();
    const auto failing = [&] {
      if (--failing_evaluation == 0) throw std::out_of_range("no more data");
      return valley_loss(x);
    };
    if (failing_evaluation > 0) {
      EXPECT_THROW(optimizer.minimize(failing), std::out_of_range);
    }
    EXPECT_TRUE(same_bits(x, before));
    optimizer.minimize([&] { return valley_loss(x); });
    return x;
  };
  for (const int evaluation : {1, 2, 7}) EXPECT_TRUE(same_bits(trained(evaluation), trained(0)));
}

class LbfgsFiles : public WithFiles {
 protected:
  struct Training {
    explicit Training(int64_t history_size = 6, bool is_reversed = false)
        : optimizer(is_reversed ? Variables{y, unused, x} : Variables{x, unused, y},
                    {.max_iter = 4, .history_size = history_size}) {
      checkpoint.add("model", Variables{x, y}).add("lbfgs", optimizer);
    }

    Tensor train(int calls) {
      for (int call = 0; call < calls; ++call)
        optimizer.minimize([&] { return valley_loss(concat({x, y}, 0)); });
      return joined_values({x, y});
    }

    Variable x = parameter(tensor({-1.2, 1}), "x");
    Variable y = parameter(tensor({0.5}), "y");
    Variable unused = parameter(tensor({0}), "unused");
    LBFGS optimizer;
    io::Checkpoint checkpoint;
  };

  std::string path() const { return folder() + "/run.safetensors"; }
};

TEST_F(LbfgsFiles, ResumesExactlyWhateverHistoryItHad) {
  for (const int calls_before_save : {0, 1, 3}) {
    Training whole;
    whole.train(calls_before_save);
    whole.checkpoint.save(path());
    const Tensor expected = whole.train(2);
    for (const int calls_before_load : {0, 1, 4}) {
      Training resumed;
      resumed.train(calls_before_load);
      resumed.checkpoint.load(path());
      EXPECT_TRUE(same_bits(resumed.train(2), expected));
    }
  }
}

TEST_F(LbfgsFiles, KeepsTheNewestStepsInAShorterHistory) {
  Training longer;
  longer.train(3);
  longer.checkpoint.save(path());
  const Tensor newest = io::load_safetensors(path()).at("lbfgs.step.5");
  Training shorter(2);
  shorter.checkpoint.load(path());
  shorter.checkpoint.save(path());
  EXPECT_EQ(io::load_safetensors(path()).at("lbfgs.pairs").item(), 2);
  EXPECT_TRUE(same_bits(io::load_safetensors(path()).at("lbfgs.step.1"), newest));
}

TEST_F(LbfgsFiles, RefusesAHistoryOfOtherParameters) {
  Training saved;
  saved.train(1);
  saved.checkpoint.save(path());
  Training reversed(6, /*is_reversed=*/true);
  EXPECT_ERROR(reversed.checkpoint.load(path()), "lbfgs.offset.y");
  EXPECT_TRUE(same_bits(reversed.train(2), Training(6, /*is_reversed=*/true).train(2)));

  LBFGS larger({saved.x, parameter(tensor({1, 2}), "y")});
  io::Checkpoint checkpoint;
  checkpoint.add("model", Variables{saved.x, saved.y}).add("lbfgs", larger);
  EXPECT_ERROR(checkpoint.load(path()), "lbfgs.step.0", "[3]");
}

TEST_F(LbfgsFiles, RefusesCallsFromItsOwnLossAndDuringAnAverage) {
  Training run;
  const auto saving = [&] {
    run.checkpoint.save(path());
    return sum(run.x);
  };
  EXPECT_ERROR(run.optimizer.minimize(saving), "Checkpoint", "own loss");
  EXPECT_ERROR(run.optimizer.minimize([&] { return sum(run.train(1)); }), "minimize", "own loss");

  optim::ExponentialMovingAverage average({run.y});
  average.update();
  const auto averaged = average.apply();
  EXPECT_ERROR(run.train(1), "LBFGS::minimize", "'y' holds its average");
  EXPECT_ERROR(run.checkpoint.save(path()), "Checkpoint", "'y' holds its average");
}

TEST(Lbfgs, RefusesBadOptionsAndParameters) {
  const Variable x = parameter(tensor({1, 2}), "x");
  EXPECT_ERROR(LBFGS({x}, {.lr = 0}), "LBFGS", "lr is 0");
  EXPECT_ERROR(LBFGS({x}, {.lr = kInf}), "lr is inf");
  EXPECT_ERROR(LBFGS({x}, {.max_iter = 0}), "max_iter is 0");
  EXPECT_ERROR(LBFGS({x}, {.max_eval = -1}), "max_eval is -1");
  EXPECT_ERROR(LBFGS({x}, {.tolerance_grad = kNaN}), "tolerance_grad is nan");
  EXPECT_ERROR(LBFGS({x}, {.tolerance_change = -1}), "tolerance_change is -1");
  EXPECT_ERROR(LBFGS({x}, {.history_size = 0}), "history_size is 0");
  EXPECT_ERROR(LBFGS(Variables()), "LBFGS", "empty");
  EXPECT_ERROR(LBFGS({x, Variable()}), "parameter 1", "undefined");
  EXPECT_ERROR(LBFGS({x * 2}), "leaf");
  EXPECT_ERROR(LBFGS({x, x.detach()}), "share memory");

  Variable half = parameter(tensor({1}, DType::f16), "half");
  EXPECT_ERROR(LBFGS({x, half}), "'half' is f16", "f32 or f64");
  half.set_stop_gradient(true);
  LBFGS first({x, half}, {.max_iter = INT64_MAX, .max_eval = INT64_MAX});
  LBFGS second = std::move(first);
  const auto loss = [&] { return bowl_around(x - cast(half, DType::f32), 0); };
  // NOLINTNEXTLINE(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  EXPECT_ERROR(first.minimize(loss), "moved from");
  optim::set_regularizer(x, optim::L2Decay{0.1});
  EXPECT_ERROR(second.minimize(loss), "'x' has a regularizer", "add its penalty to the loss");
  optim::set_regularizer(x, optim::L2Decay{0});
  second.minimize(loss);
  EXPECT_TRUE(near(x, {1, 1}));
}

TEST(Lbfgs, RefusesBadLosses) {
  Variable x = parameter(tensor({0, 2}), "x");
  const Variable other = param({1});
  LBFGS optimizer({x});
  EXPECT_ERROR(optimizer.minimize({}), "LBFGS::minimize", "empty");
  EXPECT_ERROR(optimizer.minimize([] { return Variable(); }), "undefined");
  EXPECT_ERROR(optimizer.minimize([&] { return x * 2; }), "shape [2]", "one element");
  EXPECT_ERROR(optimizer.minimize([&] { return sum(other); }), "reaches none", "'x'");
  EXPECT_ERROR(optimizer.minimize([&] { return sum(x.detach()); }), "reaches none");
  EXPECT_ERROR(optimizer.minimize([&] { return sum(log(x)); }), "the loss is -inf", "finite");
  EXPECT_ERROR(optimizer.minimize([&] { return sum(sqrt(x)); }), "the gradient of 'x'", "finite");
  const Variable computed_once = bowl_around(x, 1);
  EXPECT_ERROR(optimizer.minimize([&] { return Variable(computed_once); }), "backward");
  EXPECT_TRUE(near(x, {0, 2}, 0));

  x.value().fill(kInf);
  EXPECT_ERROR(optimizer.minimize([&] { return sum(exp(-x)); }), "the value of 'x'", "finite");
  x.set_stop_gradient(true);
  EXPECT_ERROR(optimizer.minimize([&] { return sum(x + other); }), "reaches none", "frozen");
}

}  // namespace
}  // namespace reel::test
