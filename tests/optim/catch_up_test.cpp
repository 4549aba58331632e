#include <cmath>
#include <memory>
#include <thread>

#include "support/rules.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace optim;

constexpr SparseUpdate kCatchUp = SparseUpdate::catch_up;

Options with_decay() { return {.lr = 0.1, .regularizer = L2Decay{0.05}}; }

Options catching_up(Options options) {
  options.sparse = kCatchUp;
  return options;
}

// A table and its optimizer. Two with the same arguments get the same batches.
struct TableRun {
  TableRun(bool sparse, const NamedRule& rule, const Options& options, const Shape& shape,
           DType dtype)
      : is_sparse(sparse),
        layer(shape[0], shape[1], {.sparse = sparse, .dtype = dtype}),
        optimizer(std::make_unique<Optimizer>(
            rule.make({table}, sparse ? catching_up(options) : options))) {
    table.value().copy_from(generator.randn(shape, dtype));
  }

  // Low rows come up all the time, and high ones after hundreds of steps or never.
  Tensor next_ids() {
    Ids list;
    for (const double u : generator.rand({3}).to_vector<double>())
      list.push_back(static_cast<int64_t>(std::pow(table.shape()[0], u)) - 1);
    return Tensor::from(list, {3}, Device::cpu());
  }
  Variable loss() { return sum(tanh(layer(next_ids()))); }
  void train(int steps = 5) {
    for (int step = 0; step < steps; ++step) optimizer->minimize(loss());
  }
  Tensor velocity() const { return optimizer->slot(table, "velocity"); }

  bool is_sparse;
  Generator generator{7};
  nn::Embedding layer;
  Variable table = layer.weight();
  std::unique_ptr<Optimizer> optimizer;
};

// That a script sees the same with `catch_up` as with dense gradients, and leaves the same table.
void expect_as_dense(const std::function<Variable(TableRun&)>& script,
                     const NamedRule& rule = named("Momentum", Momentum{}),
                     const Options& options = with_decay(), DType dtype = DType::f64,
                     double tolerance = 1e-11) {
  TableRun dense(/*sparse=*/false, rule, options, {300, 5}, dtype);
  TableRun sparse(/*sparse=*/true, rule, options, {300, 5}, dtype);
  EXPECT_TRUE(near(script(sparse), values_of(script(dense)), tolerance, tolerance));
  EXPECT_TRUE(near(sparse.table, values_of(dense.table), tolerance, tolerance));
}

// Likewise for something that is done while rows are behind, and before more steps.
void expect_as_dense_midway(const std::function<Variable(TableRun&)>& action) {
  expect_as_dense([&](TableRun& run) {
    run.train();
    const Variable seen = action(run).to_dense().clone();
    run.train();
    return seen;
  });
}

// The history of such a table has three blocks, and fills twice.
TEST(CatchUp, MatchesTheDensePathOverAThousandSteps) {
  SKIP_ON_A_GPU();
  const auto train = [](TableRun& run) {
    run.train(1000);
    return run.table;
  };
  const Options scheduled{.lr = LinearWarmup{50, CosineAnnealing{0.05, 900}},
                          .clip = ClipByGlobalNorm{1},
                          .regularizer = L2Decay{0.01}};
  const NamedRule nesterov = named("Nesterov", Momentum{.momentum = 0.95, .nesterov = true});
  expect_as_dense(train, named("SGD", SGD{}), scheduled);
  expect_as_dense(train, nesterov, scheduled);
  expect_as_dense(train, nesterov, scheduled, DType::f32, 2e-5);
  expect_as_dense(
      [&](TableRun& run) {
        train(run);
        return run.velocity();
      },
      named("Momentum", Momentum{}), {.lr = 0.01, .clip = ClipByValue{-0.5, 0.5}});
}

TEST(CatchUp, LeavesOtherRowsAloneUntilTheyAreRead) {
  SKIP_ON_A_GPU();
  Variable table = parameter(Tensor::ones({3, 1}));
  const auto* memory = table.value().data<float>();
  const auto as_it_lies = [&] { return Tensor::borrow(memory, {3}); };
  Optimizer optimizer({table}, SGD{}, catching_up({.lr = 1, .regularizer = L2Decay{0.5}}));
  optimizer.minimize(sum(embedding(table, ids({0}), {.sparse = true})));
  sum(embedding_bag(table, ids({0}).reshape({1, 1}), {.sparse = true})).backward();
  clip_gradients({table}, ClipByNorm{0.5});
  optimizer.apply_gradients({{table, table.grad()}});
  table.clear_grad();
  {
    const StepInBackward stepping(optimizer);
    sum(embedding(table, ids({0}), {.sparse = true})).backward();
  }
  EXPECT_TRUE(table.is_dense() && !table.is_sparse() && table.shape() == Shape({3, 1}));
  EXPECT_TRUE(near(as_it_lies(), {-1.375, 1, 1}));
  EXPECT_TRUE(near(embedding(table, ids({1, 1})), {0.125, 0.125}));
  EXPECT_TRUE(near(as_it_lies(), {-1.375, 0.125, 1}));
  EXPECT_TRUE(near(table, {-1.375, 0.125, 0.125}));
}

TEST(CatchUp, KeepsSmallDecaysSmallValuesAndInfinities) {
  SKIP_ON_A_GPU();
  const auto other_row_after = [](double start, int steps, const Options& options) {
    Variable table = parameter(tensor({0, start}, {2, 1}));
    Optimizer optimizer({table}, Momentum{.momentum = 0}, catching_up(options));
    table.set_grad(column_rows(2, {0}, {1}));
    for (int step = 0; step < steps; ++step) optimizer.step();
    return embedding(table, ids({1}));
  };
  EXPECT_TRUE(
      near(other_row_after(1, 100, {.lr = 1, .regularizer = L2Decay{1e-8}}), {1 - 1e-6}, 1e-7));
  EXPECT_TRUE(near(other_row_after(1, 100, {.lr = 1, .regularizer = L2Decay{0.5}}), {0x1p-100}));
  EXPECT_TRUE(near(other_row_after(-kInf, 3, {.lr = 1}), {-kInf}));
}

TEST(CatchUp, EveryReadSeesTheDenseResult) {
  const auto pairs = [] { return ids({0, 299, 1, 1, 150, 2}).reshape({3, 2}); };
  const std::vector<std::function<Variable(TableRun&)>> reads{
      [](TableRun& run) { return run.table.value(); },
      [](TableRun& run) { return run.table.detach(); },
      [](TableRun& run) { return run.table * 2; },
      [](TableRun& run) { return sum(run.table, 0); },
      [](TableRun& run) { return transpose(run.table, 0, 1); },
      [](TableRun& run) { return index_select(run.table, 0, ids({299})); },
      [](TableRun& run) { return run.layer.state_dict().at("weight"); },
      [](TableRun& run) { return run.velocity(); },
      [](TableRun& run) {
        const std::string text = to_string(run.table);
        EXPECT_EQ(text, to_string(run.table.value().clone()));
        return run.table;
      },
      [&](TableRun& run) { return embedding(run.table, pairs(), {.padding_id = 299}); },
      [&](TableRun& run) { return embedding_bag(run.table, pairs(), {.padding_id = 1}); },
      [&](TableRun& run) { return embedding_bag(run.table, pairs(), {.mode = BagMode::max}); },
      [&](TableRun& run) {
        return embedding_bag(run.table, pairs(),
                             {.mode = BagMode::sum, .weights = iota({3, 2}, DType::f64)});
      },
      [](TableRun& run) {
        ExponentialMovingAverage average({run.table}, {.decay = 0.5});
        for (int round = 0; round < 3; ++round) {
          run.train(2);
          average.update();
        }
        run.train(2);
        const auto applied = average.apply();
        return run.layer(ids({0, 299}));
      }};
  for (size_t i = 0; i < reads.size(); ++i) {
    SCOPED_TRACE(i);
    expect_as_dense_midway(reads[i]);
  }
}

TEST(CatchUp, WritesAndChangesComeAfterTheMissedSteps) {
  const std::vector<std::function<void(TableRun&)>> changes{
      [](TableRun& run) { run.table.value().slice(0, 1, 200).fill(2); },
      [](TableRun& run) {
        const NoGrad no_grad;
        run.table += 1;
      },
      [](TableRun& run) { run.layer.load_state_dict({{"weight", iota({300, 5}, DType::f64)}}); },
      [](TableRun& run) { run.optimizer->minimize(run.loss() + mean(run.table * run.table)); },
      [](TableRun& run) { run.table.attributes().lr_scale = 0.25; },
      [](TableRun& run) { run.optimizer->set_learning_rate(0.3); },
      [](TableRun& run) { set_regularizer(run.table, L2Decay{0}); },
      [](TableRun& run) { run.optimizer->step(); },
      [](TableRun& run) {
        run.optimizer->minimize(sum(embedding(run.table, ids({}), {.sparse = run.is_sparse})));
      },
      [](TableRun& run) {
        run.optimizer->minimize(sum(recompute([&run] { return tanh(run.layer(ids({9, 250}))); })));
      },
      [](TableRun& run) {
        run.layer.to(Device::cpu());
        run.train();
        run.layer.to(current_device());
      },
      [](TableRun& run) {
        Optimizer next({run.table}, SGD{}, run.optimizer->options());
        run.train();
        *run.optimizer = std::move(next);
      }};
  for (size_t i = 0; i < changes.size(); ++i) {
    SCOPED_TRACE(i);
    expect_as_dense_midway([&](TableRun& run) {
      changes[i](run);
      return run.layer(ids({0, 298}));
    });
  }
}

TEST(CatchUp, AStepThatIsSkippedIsNotMadeUp) {
  Options options = with_decay();
  options.on_non_finite = OnNonFinite::skip;
  const auto script = [](TableRun& run) {
    run.train();
    EXPECT_FALSE(run.optimizer->minimize(run.loss() * kInf).applied);
    run.train();
    return run.velocity();
  };
  expect_as_dense(script, named("Momentum", Momentum{}), options);
}

TEST(CatchUp, HandlesAndViewsThatAreHeldStayCurrent) {
  const std::vector<std::function<Variable(const Variable&)>> holds{
      [](const Variable& table) { return table.value(); },
      [](const Variable& table) { return table.value().slice(0, 100, 300); },
      [](const Variable& table) { return transpose(table, 0, 1); }};
  for (const auto& hold : holds) {
    expect_as_dense_midway([&](TableRun& run) {
      const Variable held = hold(run.table);
      run.train();
      return held;
    });
  }
}

TEST(CatchUp, BorrowedMemoryStaysCurrentAndAKeptReferenceThrows) {
  SKIP_ON_A_GPU();
  std::array<float, 2> lent{1, 1};
  Variables tables{parameter(Tensor::borrow(lent.data(), {2, 1})), parameter(Tensor::ones({2, 1}))};
  Optimizer optimizer(tables, SGD{}, catching_up({.lr = 1, .regularizer = L2Decay{0.5}}));
  for (Variable& table : tables) table.set_grad(column_rows(2, {0}, {1}));
  for (const float expected : {0.5F, 0.25F}) {
    const Tensor& kept = tables[1].value();
    optimizer.step();
    EXPECT_EQ(lent[1], expected);
    EXPECT_ERROR(kept.clone(), "undefined");
  }
}

TEST(CatchUp, OptimizersMayShareATable) {
  for (const SparseUpdate mode : {SparseUpdate::exact, kCatchUp}) {
    expect_as_dense_midway([&](TableRun& run) {
      Optimizer second({run.table}, Momentum{.momentum = 0.5},
                       {.lr = 0.2, .regularizer = L2Decay{0.1}, .sparse = mode});
      for (int round = 0; round < 3; ++round) {
        run.train(2);
        second.minimize(run.loss());
        second.minimize(run.loss());
      }
      return run.velocity() + second.slot(run.table, "velocity");
    });
  }
}

TEST(CatchUp, StepsRaiseTheVersionAndCatchingUpDoesNot) {
  TableRun run(/*sparse=*/true, named("Momentum", Momentum{}), with_decay(), {300, 5}, DType::f32);
  const uint64_t version = run.table.value().version();
  run.train(3);
  const Variable looked_up = run.loss();
  const Variable saved = sum(run.table * run.table);
  (looked_up + saved + run.loss()).backward({.retain_graph = true});
  EXPECT_EQ(run.table.value().version(), version + 3);
  run.table.clear_grad();
  run.train(1);
  EXPECT_ERROR(saved.backward(), "version");
}

TEST(CatchUp, ThreadsMayReadAtOnce) {
  SKIP_ON_A_GPU();
  expect_as_dense_midway([](TableRun& run) {
    Variables seen(4);
    std::vector<std::thread> threads;
    threads.reserve(seen.size());
    for (int64_t i = 0; i < 3; ++i)
      threads.emplace_back([&, i] { seen[i] = sum(run.layer(arange(i, 300, i + 1)), 0); });
    threads.emplace_back([&] { seen[3] = sum(run.table, 0); });
    for (std::thread& thread : threads) thread.join();
    return seen[0] + seen[1] + seen[2] + seen[3];
  });
}

using CatchUpFiles = WithFiles;

TEST_F(CatchUpFiles, CheckpointsHoldTheDenseResultAndReplaceMissedSteps) {
  const std::string path = write("");
  const NamedRule rule = named("Momentum", Momentum{});
  TableRun sparse(/*sparse=*/true, rule, with_decay(), {300, 5}, DType::f64);
  TableRun dense(/*sparse=*/false, rule, with_decay(), {300, 5}, DType::f64);
  const auto checkpoint_of = [](TableRun& run) {
    return io::Checkpoint().add("a", *run.optimizer).add("b", run.layer);
  };
  sparse.train();
  dense.train();
  const Values table = values_of(dense.table);
  const Values velocity = values_of(dense.velocity());
  checkpoint_of(sparse).save(path);
  for (TableRun* run : {&sparse, &dense}) {
    run->train();
    checkpoint_of(*run).load(path);
    EXPECT_TRUE(near(run->table, table, 1e-11, 1e-11));
    EXPECT_TRUE(near(run->velocity(), velocity, 1e-11, 1e-11));
  }

  for (const int steps_before_saving : {0, 5}) {
    expect_as_dense([&](TableRun& run) {
      io::Checkpoint of_optimizer;
      of_optimizer.add("", *run.optimizer);
      run.train(steps_before_saving);
      of_optimizer.save(path);
      run.train();
      of_optimizer.load(path);
      return run.velocity();
    });
  }
}

TEST_F(CatchUpFiles, NeitherReadsNorAResumeChangeAnyBit) {
  const std::string path = write("");
  for (const NamedRule& rule : {named("SGD", SGD{}), named("Momentum", Momentum{})}) {
    const auto make = [&] { return TableRun(true, rule, with_decay(), {300, 5}, DType::f32); };
    const auto checkpoint_of = [](TableRun& run) {
      return io::Checkpoint().add("a", *run.optimizer).add("b", run.layer).add("c", run.generator);
    };
    const int steps = current_device().is_cpu() ? 140 : 2;  // More than a block of the history.
    TableRun unbroken = make();
    unbroken.train(3 * steps);

    TableRun watched = make();
    watched.train(steps);
    watched.layer(ids({299, 7, 299}));
    watched.train(1);
    watched.layer(ids({250}));
    checkpoint_of(watched).save(path);
    watched.train(steps - 1);
    sum(watched.table).item();
    watched.train(steps);
    EXPECT_TRUE(same_bits(watched.table, unbroken.table));

    TableRun resumed = make();
    for (int round = 0; round < 2; ++round) {
      checkpoint_of(resumed).load(path);
      checkpoint_of(resumed).save(path);
      resumed.train(2 * steps - 1);
      EXPECT_TRUE(same_bits(resumed.table, unbroken.table));
    }
  }
}

TEST(CatchUp, HalvesTakeTheExactStep) {
  const auto trained = [](SparseUpdate mode) {
    Variable table = parameter(Tensor::ones({2, 1}, DType::bf16));
    Optimizer optimizer({table}, Momentum{},
                        {.lr = 0.1, .regularizer = L2Decay{0.5}, .sparse = mode});
    table.set_grad(column_rows(2, {0}, {1}, DType::bf16));
    for (int step = 0; step < 3; ++step) optimizer.step();
    return table;
  };
  EXPECT_TRUE(same_bits(trained(kCatchUp), trained(SparseUpdate::exact)));
}

TEST(CatchUp, SameBitsOnAnyThreadCount) {
  expect_same_on_any_thread_count([] {
    TableRun run(/*sparse=*/true, named("Momentum", Momentum{}), with_decay(), {2000, 67},
                 DType::f32);
    run.train(3);
    const Variable rows = run.layer(arange(0, 2000, 2));
    run.train(2);
    return Variables{rows, run.table, run.velocity()};
  });
}

TEST(CatchUp, WhatHasNoClosedFormIsRefused) {
  struct UsersMomentum : Momentum {};
  Variable table = parameter(Tensor::ones({2, 1}), "table");
  const GradientFunction same = [](const Variable& /*p*/, const Variable& g) { return g; };
  const auto with = [&](const Options& options) {
    return Optimizer({table}, SGD{}, catching_up(options));
  };
  EXPECT_ERROR(Optimizer({table}, Adam{}, catching_up({})), "Optimizer", "closed form", "Adam");
  EXPECT_ERROR(Optimizer({table}, LarsMomentum{}, catching_up({})), "LarsMomentum");
  EXPECT_ERROR(Optimizer({table}, UsersMomentum{}, catching_up({})), "closed form");
  EXPECT_ERROR(with({.regularizer = L1Decay{0.5}}), "'table' has L1Decay{0.5}", "closed form");
  EXPECT_ERROR(with({.regularizer = CustomRegularizer{same}}), "CustomRegularizer");
  EXPECT_ERROR(with({.clip = CustomClip{same}}), "CustomClip");
  EXPECT_ERROR(with({.clip = ClipByValue{1, 2}}), "ClipByValue{1, 2}");

  Optimizer optimizer = with({.lr = 1, .regularizer = L2Decay{0.5}});
  table.set_grad(column_rows(2, {0}, {1}));
  optimizer.step();
  set_regularizer(table, L1Decay{2});
  EXPECT_ERROR(with({}), "L1Decay{2}");
  EXPECT_ERROR(optimizer.step(), "Optimizer::step", "L1Decay{2}");
  EXPECT_TRUE(near(table, {-0.5, 0.5}));
}

}  // namespace
}  // namespace reel::test
