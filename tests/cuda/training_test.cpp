// Whole training loops: what moves, what waits, and what is reported late.

#include <cmath>

#include "cuda/on_a_gpu.h"
#include "support/rules.h"

namespace reel::test {
namespace {

// It takes images and ids through every kind of layer.
struct Medley : nn::Module {
  Variable loss(const Tensor& images, const Tensor& words, const Tensor& labels) {
    const Variable text = table(words) + table(words);
    const Variable mixed = norm(attend(text, text, text, {.causal = true}));
    return cross_entropy(head(front(images) + mean(lstm(mixed).output + gru(mixed).output, 0)),
                         labels);
  }

  nn::Sequential& front =
      add_module("front", nn::Sequential(nn::Conv2d(1, 2, 3), nn::BatchNorm(2), gelu,
                                         nn::MaxPool2d(2), nn::Flatten(), nn::Dropout(0.1)));
  nn::Embedding& table =
      add_module("table", nn::Embedding(50, 8, {.sparse = true, .padding_id = 0}));
  nn::MultiheadAttention& attend = add_module("attend", nn::MultiheadAttention(8, 2));
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm({8}));
  nn::LSTM& lstm = add_module("lstm", nn::LSTM(8, 8));
  nn::GRU& gru = add_module("gru", nn::GRU(8, 8));
  nn::Linear& head = add_module("head", nn::Linear(8, 3));
};

struct Trainer {
  explicit Trainer(const char* rule = "Momentum")
      : optimizer(rule_named(rule).make(model.parameters(),
                                        {.lr = 0.05, .clip = optim::ClipByGlobalNorm{1}})) {
    checkpoint.add("model", model).add("optimizer", optimizer).add("average", average);
  }

  optim::StepResult step() {
    const optim::StepResult result = optimizer.minimize(model.loss(images, words, labels));
    average.update();
    return result;
  }

  Values weights() const {
    Values all;
    for (const Variable& p : model.parameters()) {
      for (const Tensor& x : {p.value(), average.value(p)}) {
        for (const double value : values_of(x)) all.push_back(value);
      }
    }
    return all;
  }

  Tensor images = (seed(1), Tensor::randn({4, 1, 6, 6}));
  Tensor words = randint(0, 9, {5, 4}), labels = ids({0, 1, 2, 1});
  Medley model;
  optim::Optimizer optimizer;
  optim::ExponentialMovingAverage average{model.parameters()};
  io::Checkpoint checkpoint;
};

void expect_alike(const Values& actual, const Values& expected) {
  EXPECT_TRUE(near(tensor(actual, DType::f64), expected, 0, 1e-5));
}

TEST_F(OnAGpu, MovingTheModelIsTheOnlyChangeEvenPartWay) {
  const auto train = [&](int moves_at) {
    Trainer trainer;
    double norm = 0;
    for (int step = 0; step < 4; ++step) {
      if (step == moves_at) trainer.model.to(gpu);
      norm = *trainer.step().grad_norm;
    }
    EXPECT_EQ(trainer.model.head.weight().device(), moves_at < 0 ? cpu : gpu);
    Values all = trainer.weights();
    all.push_back(norm);
    return all;
  };
  expect_alike(train(0), train(-1));
  expect_alike(train(2), train(-1));
  EXPECT_EQ(train(0), train(0));
}

TEST_F(OnAGpu, EveryRuleTakesItsSlotsThereAndGoesOnAsOnTheCpu) {
  for (const NamedRule& rule : all_rules()) {
    const auto change = [&](Device device) {
      seed(1);
      nn::Embedding table(20, 41);
      const Tensor start = table.weight().value().clone();
      optim::Optimizer optimizer = rule.make(table.parameters(), {.lr = 0.1});
      const auto training = optimizer.training();
      for (int step = 0; step < 4; ++step) {
        if (step == 1) table.to(device);
        const Device there = table.weight().device();
        const Tensor values = Generator(step).randn({20, 41}).to(there);
        const Variable rows = SelectedRows(20, ids({19, 2, 7}).to(there), values.slice(0, 0, 3));
        optimizer.apply_gradients({{table.weight(), step == 2 ? rows : Variable(values)}});
      }
      return Variable(table.weight().value().to(cpu)) - start;
    };
    const Variable expected = change(cpu);
    EXPECT_LT(norm(change(gpu) - expected).item(),
              (rule.traits.amplifies_rounding ? 0.15 : 2e-3) * norm(expected).item())
        << rule.name;
  }
}

TEST_F(OnAGpu, ACpuModelStaysThereUnderAnotherCurrentDevice) {
  Trainer plain;
  plain.step();
  Trainer scoped;
  const DeviceScope scope(gpu);
  scoped.step();
  EXPECT_EQ(scoped.weights(), plain.weights());
}

TEST_F(OnAGpu, MovingTakesGradientsAlong) {
  nn::Linear layer(2, 1);
  sum(layer(Tensor::ones({2}))).backward();
  layer.to(gpu);
  sum(layer(Tensor::ones({2}))).backward();
  EXPECT_EQ(layer.weight().grad().device(), gpu);
  EXPECT_TRUE(near(layer.weight().grad(), {2, 2}));
}

TEST_F(OnAGpu, CheckpointsMoveBetweenDevices) {
  const std::string path = folder() + "/state";
  for (const auto& [from, to] : {std::pair(cpu, gpu), {gpu, cpu}}) {
    Trainer first;
    first.model.to(from);
    first.step();
    first.checkpoint.save(path);
    const Values saved = first.weights();
    first.step();
    Trainer second;
    second.model.to(to);
    second.checkpoint.load(path);
    EXPECT_EQ(second.weights(), saved);
    second.step();
    expect_alike(second.weights(), first.weights());
  }
}

TEST_F(OnAGpu, OneOptimizerClipsParametersOnSeveralDevicesTogether) {
  const Variables params{with_gradient({3}), parameter(tensor({1}).to(gpu))};
  Variable(params[1]).set_grad(tensor({4}).to(gpu));
  optim::Optimizer optimizer(params, optim::SGD{}, {.lr = 1, .clip = optim::ClipByGlobalNorm{1}});
  EXPECT_EQ(optimizer.step().grad_norm, 5);
  EXPECT_TRUE(near(params[0], {0.4}));
  EXPECT_TRUE(near(params[1], {0.2}));
}

TEST_F(OnAGpu, ANonFiniteStepIsReportedLateAndTakesBackThoseAfterIt) {
  const Variable p = parameter(tensor({1}).to(gpu), "p");
  optim::Optimizer optimizer({p}, optim::Adam{}, {.lr = 0.25, .clip = optim::ClipByGlobalNorm{9}});
  optimizer.minimize(sum(p));
  const optim::GradNorm norm = optimizer.minimize(p * kNaN).grad_norm;
  const auto go_on = [&] {
    for (int i = 0; i < 3; ++i) optimizer.minimize(sum(p));
    return optimizer.applied_steps();
  };
  EXPECT_ERROR(go_on(), "'p'", "NaN", "nothing was changed");
  EXPECT_TRUE(std::isnan(*norm));
  EXPECT_EQ(optimizer.applied_steps(), 1);
  EXPECT_TRUE(near(p, {0.75}));
  optimizer.minimize(sum(p));
  EXPECT_TRUE(near(p, {0.5}));  // Adam's bias correction has the right count.
}

TEST_F(OnAGpu, TheLastStepsNaNIsReportedByAnySaveOrReadEvenAfterTheOptimizersEnd) {
  const Variable p = parameter(tensor({1}).to(gpu), "p");
  optim::Optimizer({p}, optim::Adam{}).minimize(p * kNaN);
  EXPECT_ERROR(io::Checkpoint().add("p", p).save(folder() + "/state"), "'p'", "NaN");
  optim::Optimizer optimizer({p}, optim::SGD{}, {.lr = 1});
  optimizer.minimize(p * kInf);
  EXPECT_ERROR(p.item(), "'p'", "infinity");
  optimizer.minimize(sum(p));
  EXPECT_EQ(optimizer.applied_steps(), 1);
  EXPECT_TRUE(near(p, {0}));
}

TEST_F(OnAGpu, CountsLeaveOutTheStepsThatABadIdDropped) {
  const Variable table = parameter(Tensor::ones({3, 1}, DType::f32, gpu));
  optim::Optimizer optimizer({table}, optim::Adam{}, {.lr = 0.25});
  optim::ModelAverage average({table}, {.rate = 1});
  optimizer.minimize(sum(embedding(table, ids({3}).to(gpu))));
  average.update();
  EXPECT_ERROR(optimizer.applied_steps(), "embedding", "id 3");
  EXPECT_EQ(optimizer.applied_steps(), 0);
  EXPECT_TRUE(near(average.value(table), {1, 1, 1}));
  optimizer.minimize(sum(table));
  EXPECT_TRUE(near(table, {0.75, 0.75, 0.75}));  // Adam's bias correction has the right count.
}

TEST_F(OnAGpu, ABadIdThereStopsUpdatesUntilItIsReported) {
  const Variable table = parameter(Tensor::ones({3, 1}, DType::f32, gpu));
  optim::Optimizer optimizer({table}, optim::SGD{}, {.lr = 1});
  EXPECT_THROW(embedding(table, ids({1, 3})), Error);
  optimizer.minimize(sum(embedding(table, ids({1, 3}).to(gpu))));
  EXPECT_ERROR(values_of(table), "embedding", "id 3 at position 1", "3 rows");
  EXPECT_TRUE(near(table, {1, 1, 1}));
  optimizer.minimize(sum(embedding(table, ids({1}).to(gpu))));
  EXPECT_TRUE(near(table, {1, 0, 1}));
}

struct LongWinded {
  static constexpr const char* name = "LongWinded";
  static constexpr std::array<const char*, 0> slot_names{};

  template <class Number>
  void update(Number& p, const Number& g, Number* /*slots*/, const optim::Step& /*step*/) const {
    for (int i = 0; i < 251; ++i) p -= g;
  }
};

TEST_F(OnAGpu, ARuleThatIsTooLongChangesNothing) {
  const DeviceScope scope(gpu);
  const Variable first = with_gradient({1});
  optim::Optimizer optimizer({first}, optim::SGD{});
  optimizer.add_group({with_gradient({1})}, LongWinded{});
  EXPECT_ERROR(optimizer.step(), "LongWinded", "256 operations");
  EXPECT_TRUE(near(first, {1}, 0));
}

#ifdef REEL_SIMULATED  // Only the simulator can count these.

TEST_F(OnAGpu, AWarmStepNeitherWaitsNorAsksForDeviceMemory) {
  if (!gpu_memory_is_cached()) GTEST_SKIP() << "the cache is off";
  for (const char* rule : {"AdamW", "Lamb", "FtrlSparseByUser", "RowwiseAdagrad", "Adam8bit"}) {
    for (const Device of_ids : {cpu, gpu}) {
      Trainer trainer(rule);
      trainer.model.to(gpu);
      trainer.words = trainer.words.to(of_ids);
      trainer.labels = trainer.labels.to(of_ids);
      const Autocast mixed(of_ids == gpu ? DType::bf16 : DType::f32);
      for (int step = 0; step < 2; ++step) trainer.step();
      const MemoryStats before = memory_stats(gpu);
      const int64_t waits = simulator::waits();
      const optim::StepResult result = trainer.step();
      EXPECT_EQ(simulator::waits(), waits) << rule;
      EXPECT_EQ(memory_stats(gpu).in_use_bytes + memory_stats(gpu).cached_bytes,
                before.in_use_bytes + before.cached_bytes);
      EXPECT_GT(*result.grad_norm, 0);
      EXPECT_GT(simulator::waits(), waits);
    }
  }
}

TEST_F(OnAGpu, NorDoesOneThroughTheLibrariesAndTheKernelsForHalves) {
  if (!gpu_memory_is_cached()) GTEST_SKIP() << "the cache is off";
  const DeviceScope scope(gpu);
  nn::Sequential images(nn::Conv2d(8, 8, 3), nn::BatchNorm(8), relu);
  nn::Sequential tokens(nn::LayerNorm(8), nn::Linear(8, 24));
  images.to(MemoryFormat::channels_last);
  optim::Optimizer optimizer(images.parameters(), optim::Momentum{});
  optimizer.add_group(tokens.parameters(), optim::Adam{});
  const Tensor x = Tensor::randn({2, 8, 10, 10}).to(MemoryFormat::channels_last);
  const auto step = [&] {
    const Autocast mixed(DType::bf16);
    const Variable pixels = permute(max_pool2d(images(x), 2), {0, 2, 3, 1});
    const Variables qkv = split(tokens(reshape(pixels, {2, 16, 8})), 8, -1);
    optimizer.minimize(mean(attention(qkv[0], qkv[1], qkv[2], {.causal = true})));
  };
  const Trace trace;
  step();
  for (const char* op : {"conv2d", "conv2d_grad", "attention", "attention_grad"}) {
    const auto record = std::ranges::find(trace.records(), op, &OpRecord::type);
    ASSERT_NE(record, trace.records().end()) << op;
    EXPECT_NE(std::ranges::find(record->methods, "cuDNN"), record->methods.end()) << op;
  }
  step();
  const MemoryStats before = memory_stats(gpu);
  const int64_t waits = simulator::waits();
  step();
  EXPECT_EQ(simulator::waits(), waits);
  EXPECT_EQ(memory_stats(gpu).in_use_bytes + memory_stats(gpu).cached_bytes,
            before.in_use_bytes + before.cached_bytes);
}

TEST_F(OnAGpu, ATracedStepDoesNotWaitEither) {
  if (!gpu_memory_is_cached()) GTEST_SKIP() << "the cache is off";
  Trainer trainer("Lamb");
  trainer.model.to(gpu);
  for (int step = 0; step < 2; ++step) trainer.step();
  const Trace trace;
  const TagScope tag("step");
  const int64_t waits = simulator::waits();
  trainer.step();
  EXPECT_EQ(simulator::waits(), waits);
  EXPECT_EQ(trace.with_tag("update").back().type, "Lamb");
}

TEST_F(OnAGpu, OneLaunchUpdatesAllParameters) {
  const DeviceScope scope(gpu);
  Variables params;
  for (int i = 1; i < 40; ++i) params.push_back(with_gradient(Values(i * 300L, 1)));
  const auto launches_with = [&](const optim::Clip& clip) {
    optim::Optimizer optimizer(params, optim::Adam{},
                               {.clip = clip, .regularizer = optim::L2Decay{0.1}});
    optimizer.step();
    const int64_t before = simulator::launches();
    optimizer.step();
    return simulator::launches() - before;
  };
  // Three check the gradients, one tries out what is risky, and one draws the conclusion.
  EXPECT_EQ(launches_with(optim::ClipByValue{-1, 1}), 6);
  EXPECT_EQ(launches_with(optim::ClipByGlobalNorm{1}), 7);
}

#endif

}  // namespace
}  // namespace reel::test
