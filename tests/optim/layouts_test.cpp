#include <algorithm>

#include "support/rules.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

constexpr MemoryFormat kChannelsLast = MemoryFormat::channels_last;
constexpr MemoryFormat kRowMajor = MemoryFormat::row_major;

Tensor filter_at(int seed, DType dtype = DType::f32) {
  return Generator(seed).randn({5, 3, 2, 3}).to(dtype).to(current_device());
}

struct OneFilter : nn::Module {
  explicit OneFilter(DType dtype = DType::f32)
      : weight(add_parameter("weight", filter_at(0, dtype))) {}
  Variable weight;
};

// Its gradients come in each layout and form in turn.
void take_steps(optim::Optimizer& optimizer, Variable w, int first, int last) {
  const auto training = optimizer.training();
  for (int step = first; step < last; ++step) {
    const Tensor g = filter_at(1 + step, w.dtype());
    if (step % 4 == 3) {
      optimizer.apply_gradients({{w, strided_copy(g)}});
      continue;
    }
    w.set_grad(step % 4 == 2 ? Variable(SelectedRows(5, ids({1, 4}), g.slice(0, 0, 2)))
                             : Variable(g.to(step % 4 == 0 ? kChannelsLast : kRowMajor)));
    checked_step(optimizer);
  }
}

TEST(PermutedParameters, GetTheRowMajorRunFromEveryRule) {
  const optim::CustomRegularizer cubic{
      [](const Variable& p, const Variable& g) { return g + 0.1 * p * p * p; }};
  for (const NamedRule& rule : all_rules()) {
    if (rule.traits.refuses_channels_last) {
      EXPECT_ERROR(rule.make({parameter(filter_at(0).to(kChannelsLast))}, {}), "channels last");
      continue;
    }
    const optim::SparseUpdate sparse =
        rule.traits.refuses_lazy() ? optim::SparseUpdate::exact : optim::SparseUpdate::lazy;
    for (const DType dtype : {DType::f32, DType::bf16}) {
      for (const optim::Options& options :
           {optim::Options{
                .lr = 0.1, .clip = optim::ClipByValue{-1, 1}, .regularizer = optim::L2Decay{0.1}},
            optim::Options{.lr = 0.1, .regularizer = cubic, .sparse = sparse}}) {
        const auto trained = [&](MemoryFormat format) {
          Variable w = parameter(filter_at(0, dtype).to(format));
          optim::Optimizer optimizer = rule.make({w}, options);
          take_steps(optimizer, w, 0, 5);
          EXPECT_TRUE(w.value().is_contiguous(format));
          return dtype != DType::f32 ? Variable(optimizer.slot(w, "master")) : w;
        };
        const bool takes_norms =
            rule.traits.takes_norms || rule.traits.reach == RuleTraits::Reach::row;
        EXPECT_TRUE(near(trained(kChannelsLast), values_of(trained(kRowMajor)),
                         takes_norms ? 1e-5 : 0, takes_norms ? 1e-6 : 0))
            << rule.name << " " << dtype;
      }
    }
  }
}

TEST(PermutedParameters, AreClippedScaledAveragedAndSteppedInBackward) {
  const auto trained = [](MemoryFormat format) {
    const Variable w = parameter(filter_at(0).to(format));
    optim::Optimizer optimizer({w}, optim::Adam{}, {.lr = 0.1});
    optim::ExponentialMovingAverage moving({w});
    optim::ModelAverage windowed({w}, {.min_window = 1, .max_window = 2});
    optim::LossScaler scaler;
    for (int step = 1; step < 4; ++step) {
      scaler.scale(sum(w * w * filter_at(step))).backward();
      optim::clip_gradients({w}, optim::ClipByValue{-1, 1});
      EXPECT_TRUE(w.grad().value().is_contiguous(format));
      scaler.step(optimizer);
      optimizer.clear_grad();
      const optim::StepInBackward inside(optimizer);
      sum(w * filter_at(step + 10)).backward();
      moving.update();
      windowed.update();
    }
    return stack({w, moving.value(w), windowed.value(w), optimizer.slot(w, "moment1")}, 0);
  };
  EXPECT_TRUE(same_bits(trained(kChannelsLast), trained(kRowMajor)));
}

TEST(PermutedParameters, TakeNoSparseGradientIfTheirRowsAreScattered) {
  Variable w = iota({2, 3}).transpose(0, 1);
  w.set_stop_gradient(false);
  optim::Optimizer optimizer({w}, optim::SGD{}, {.lr = 1});
  optimizer.minimize(sum(w * iota({3, 2})));
  EXPECT_TRUE(near(w, {0, 2, -1, 1, -2, 0}));
  EXPECT_ERROR(optimizer.minimize(sum(embedding(w, ids({0}), {.sparse = true}))), "sparse",
               "transposed");
  EXPECT_TRUE(near(w, {0, 2, -1, 1, -2, 0}));
}

class LayoutsInFiles : public WithFiles {};

TEST_F(LayoutsInFiles, ResumeInTheOtherFormat) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    std::vector<std::string> files;
    for (const MemoryFormat format : {kRowMajor, kChannelsLast}) {
      const std::string path = folder() + "/run";
      const auto run = [&](MemoryFormat own, bool resumes) {
        seed(1);
        OneFilter model(dtype);
        optim::Optimizer optimizer(model.parameters(), optim::Adam{}, {.lr = 0.1});
        model.to(own);
        io::Checkpoint checkpoint;
        checkpoint.add("model", model).add("optimizer", optimizer);
        if (resumes) {
          checkpoint.load(path);
        } else {
          take_steps(optimizer, model.weight, 0, 2);
          model.weight.set_grad(filter_at(9, dtype));
          checkpoint.save(path);
        }
        optimizer.step();
        take_steps(optimizer, model.weight, 2, 5);
        return model.weight;
      };
      const Variable whole = run(format, false);
      files.push_back(read(path));
      EXPECT_TRUE(same_bits(run(format == kRowMajor ? kChannelsLast : kRowMajor, true), whole));
    }
    EXPECT_EQ(files[0], files[1]);
  }
}

TEST(ConvertedModules, TakeTheirOptimizersAndAveragesAlong) {
  const auto trained = [](const std::function<void(OneFilter&, int step)>& convert) {
    OneFilter model;
    optim::Optimizer optimizer(model.parameters(), optim::Momentum{}, {.lr = 0.1});
    optim::ModelAverage average(model.parameters(), {.min_window = 1, .max_window = 2});
    for (int step = 0; step < 6; ++step) {
      convert(model, step);
      take_steps(optimizer, model.weight, step, step + 1);
      average.update();
    }
    return stack({cast(model.weight, DType::f32), average.value(model.weight).to(DType::f32)}, 0);
  };
  const Variable plain = trained([](OneFilter&, int) {});
  EXPECT_TRUE(same_bits(trained([](OneFilter& model, int step) {
                          model.to(step % 2 == 0 ? kChannelsLast : kRowMajor);
                        }),
                        plain));
  const std::array dtypes{DType::f32, DType::bf16, DType::f64, DType::f16, DType::bf16, DType::f32};
  EXPECT_TRUE(near(trained([&](OneFilter& model, int step) { model.to(dtypes[step]); }),
                   values_of(plain), 0.02, 0.02));
}

TEST_F(LayoutsInFiles, AnAverageLoadsAfterItsModelHasChangedDType) {
  const std::string path = folder() + "/average";
  OneFilter model;
  OneFilter resumed(DType::f64);
  optim::ModelAverage average(model.parameters(), {.min_window = 100});
  optim::ModelAverage loaded(resumed.parameters(), {.min_window = 100});
  model.to(DType::f64);
  average.update();
  io::Checkpoint().add("average", average).save(path);
  io::Checkpoint().add("average", loaded).load(path);
  EXPECT_TRUE(same_bits(loaded.value(resumed.weight), model.weight));
}

// Rows are written to before, between and after the passes that bring all of the master up to date.
TEST(HalfTables, SeeEachWriteAndKeepSmallSteps) {
  const Variable table = parameter(Tensor::ones({4, 3}, DType::bf16));
  optim::Optimizer optimizer({table}, optim::SGD{},
                             {.lr = 0x1p-10, .sparse = optim::SparseUpdate::lazy});
  Values expected(12, 1);
  for (int64_t step = 0; step < 30; ++step) {
    if (step % 7 < 3) {
      const int64_t row = step * step % 3;
      table.value().slice(0, row, row + 1).fill(step + 2);
      std::fill_n(expected.begin() + 3 * row, 3, step + 2);
    }
    optimizer.minimize(sum(embedding(table, ids({step % 4}), {.sparse = step % 11 != 10})));
    for (int64_t i = 0; i < 3; ++i) expected[step % 4 * 3 + i] -= 0x1p-10;
    EXPECT_TRUE(near(optimizer.slot(table, "master"), expected, 0)) << step;
    EXPECT_TRUE(same_bits(table, tensor(expected, {4, 3}, DType::bf16))) << step;
  }
}

TEST(ConvertedModules, CatchUpFirst) {
  const auto trained = [](optim::SparseUpdate sparse) {
    seed(3);
    nn::Embedding table(6, 2, {.sparse = true});
    optim::Optimizer optimizer(table.parameters(), optim::Momentum{},
                               {.lr = 0.1, .sparse = sparse});
    for (int64_t step = 0; step < 6; ++step) {
      if (step == 3) table.to(DType::f64);
      optimizer.minimize(sum(table(ids({step}))));
    }
    return table.weight();
  };
  EXPECT_TRUE(near(trained(optim::SparseUpdate::catch_up),
                   values_of(trained(optim::SparseUpdate::exact)), 1e-5, 1e-6));
}

}  // namespace
}  // namespace reel::test
