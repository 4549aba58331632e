#include <cmath>

#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace optim;
using io::Checkpoint;
using Names = std::vector<std::string>;

class Checkpoints : public WithFiles {
 protected:
  std::string path() const { return folder() + "/run.safetensors"; }

  Names stored_names() const {
    Names names;
    for (const auto& [name, tensor] : io::load_safetensors(path())) names.push_back(name);
    return names;
  }
};

struct Tied : nn::Module {
  Variable in = add_parameter("in", tensor({1, 2}));
  Variable out = add_parameter("out", in);
  Variable seen = add_buffer("seen", ids({0}));
  Variable cache = add_buffer("cache", tensor({0}), /*persistable=*/false);
};

// One of everything that has state. Its numbers are exact, so its file is the same everywhere.
struct Everything {
  Tied model;
  Variables halves{parameter(tensor({4}, DType::bf16), "half")};
  ReduceOnPlateau plateau{{.lr = 0.5, .factor = 0.5, .patience = 0, .cooldown = 1}};
  Optimizer optimizer{{model.in, halves[0]}, Momentum{0.5}, {.lr = LinearWarmup{0, plateau}}};
  ModelAverage mean{{model.in}, {.rate = 1, .min_window = 2, .max_window = 2}};
  ExponentialMovingAverage moving{{model.in}, {.decay = 0.5}};
  LossScaler scaler{{.initial_scale = 4, .growth_interval = 2}};
  io::DataLoader loader{iota({5}), {}, {.batch_size = 2, .seed = 0}};
  std::vector<double> history;
  Checkpoint checkpoint;

  Everything() {
    checkpoint.add("model", model).add("", halves).add("optimizer", optimizer).add("mean", mean);
    checkpoint.add("moving", moving)
        .add("scaler", scaler)
        .add("loader", loader)
        .add("history", history);
  }

  void step(const Tensor& batch) {
    scaler.minimize(optimizer, sum(model.in) + sum(cast(halves[0], DType::f32)));
    mean.update();
    moving.update();
    model.seen.value().fill(model.seen.item() + 1);
    history.push_back(sum(batch).item() + Tensor::rand({}).item());
  }

  // Two epochs, calling `pause` after each step and after each epoch.
  Values train(const std::function<void()>& pause) {
    while (loader.epoch() < 2) {
      for (const io::Batch& batch : loader) {
        step(batch.inputs);
        pause();
      }
      history.push_back(plateau.observe(1) ? -1 : -2);
      pause();
    }
    Values all = history;
    for (const Variable& x :
         Variables{model.in, model.seen, halves[0], mean.value(model.in), moving.value(model.in)}) {
      for (const double value : values_of(x)) all.push_back(value);
    }
    all.insert(all.end(), {scaler.factor(), optimizer.learning_rate()});
    return all;
  }
};

TEST_F(Checkpoints, ARunGoesOnFromAnyPointAsIfItHadNeverStopped) {
  seed(1);
  Names files;
  Everything first;
  const Values unbroken = first.train(
      [&] { first.checkpoint.save(files.emplace_back(path() + std::to_string(files.size()))); });
  ASSERT_EQ(files.size(), 8);
  for (const std::string& file : files) {
    seed(2);
    Everything fresh;
    fresh.checkpoint.load(file);
    EXPECT_EQ(fresh.train([] {}), unbroken) << file;
    first.checkpoint.load(file);  // And back in time.
    EXPECT_EQ(first.train([] {}), unbroken) << file;
  }
}

std::string format_1() { return source_folder() + "/tests/golden/checkpoint_1.safetensors"; }

TEST_F(Checkpoints, Format1Opens) {
  Everything run;
  run.checkpoint.load(format_1());
  EXPECT_TRUE(near(run.model.out, {0.5, 1.5}, 0));
  EXPECT_TRUE(near(run.model.seen, {1}, 0));
  EXPECT_TRUE(near(run.optimizer.slot(run.model.in, "velocity"), {1, 1}, 0));
  EXPECT_TRUE(near(run.optimizer.slot(run.halves[0], "master"), {3.5}, 0));
  EXPECT_EQ(run.optimizer.applied_steps(), 1);
  EXPECT_EQ(run.optimizer.learning_rate(), 0.25);
  EXPECT_TRUE(near(run.mean.value(run.model.in), {0.5, 1.5}, 0));
  EXPECT_TRUE(near(run.moving.value(run.model.in), {0.5, 1.5}, 0));
  EXPECT_EQ(run.scaler.factor(), 4);
  EXPECT_EQ(run.loader.position(), 2);
  EXPECT_EQ(run.history.size(), 1);
  EXPECT_EQ(random_state().words(), (Generator::Words{7, 0, 1}));
}

// tools/golden/safetensors_files.py checks that file from Python.
TEST_F(Checkpoints, AreWrittenInFormat1) {
  seed(7);
  Everything run;
  run.step((*run.loader.begin()).inputs);
  run.plateau.observe(3);
  run.plateau.observe(3);
  run.checkpoint.save(path());
  EXPECT_EQ(read(path()), read(format_1()));
}

TEST_F(Checkpoints, KeepWhatIsPersistableAndTiedWeightsOnce) {
  Tied model;
  Variables listed{parameter(tensor({1}), "w"), param({2}), parameter(tensor({3}), "w"),
                   param({4})};
  listed[3].attributes().persistable = false;
  Checkpoint().add("model", model).add("list", listed).save(path());
  EXPECT_EQ(stored_names(),
            (Names{"list.#0", "list.w", "list.w#1", "model.in", "model.seen", "reel.random"}));

  Tied other;
  other.in.value().fill(0);
  Checkpoint().add("model", other).load(path(), {.strict = false});
  EXPECT_TRUE(near(other.out, {1, 2}, 0));
  EXPECT_EQ(other.parameters().size(), 1);
  EXPECT_EQ(other.named_buffers().size(), 2);
  EXPECT_EQ(other.in.value().raw_data(), other.out.value().raw_data());
}

TEST_F(Checkpoints, TiedWeightsLoadIntoSeparateOnesButDifferentOnesCannotBeTied) {
  const Variable one = param({1});
  const Variable other = param({2});
  Checkpoint().add("a", one).add("b", other).save(path());
  EXPECT_ERROR(Checkpoint().add("a", one).add("b", one).load(path()), "'b' is tied to 'a'");
  Checkpoint().add("a", one).add("b", one).save(path());
  Checkpoint().add("a", one).add("b", other).load(path());
  EXPECT_TRUE(near(other, {1}, 0));
}

TEST_F(Checkpoints, ListEveryDifferenceAndChangeNothingUnlessAskedTo) {
  const auto named = [](const char* name, const Values& values, DType dtype = DType::f32) {
    return parameter(tensor(values, dtype), name);
  };
  seed(1);
  Checkpoint()
      .add("m", {named("same", {1}), named("old", {1}), named("grown", {1}), named("cast", {1})})
      .save(path());
  seed(2);
  const Variables now{named("same", {0}), named("new", {0}), named("grown", {0, 0}),
                      named("cast", {0}, DType::f64)};
  Checkpoint checkpoint;
  checkpoint.add("m", now);
  EXPECT_ERROR(checkpoint.load(path()), "nothing was changed", "missing: 'm.new'", "extra: 'm.old'",
               "'m.grown' is f32 [1] in the file and f32 [2] here", "'m.cast' is f32 [1]");
  EXPECT_TRUE(near(now[0], {0}, 0));
  EXPECT_EQ(random_state().words()[0], 2);

  const io::LoadReport report = checkpoint.load(path(), {.strict = false, .random_state = false});
  EXPECT_EQ(report.missing, Names{"m.new"});
  EXPECT_EQ(report.extra, Names{"m.old"});
  EXPECT_EQ(report.misfits.size(), 2);
  EXPECT_TRUE(near(concat({now[0], now[1], now[2]}, 0), {1, 0, 0, 0}, 0));
  EXPECT_EQ(random_state().words()[0], 2);
}

TEST_F(Checkpoints, AParametersCountLoadsOnlyWithItsSlotsAndOptionsComeFromTheCode) {
  const Variable old = parameter(tensor({1}), "head");
  Optimizer before({old}, Adam{}, {.lr = 0.5});
  before.minimize(-old);
  Checkpoint().add("o", before).save(path());

  const Variable wider = parameter(tensor({1, 1}), "head");
  Optimizer after({wider}, Adam{}, {.lr = 0.1});
  const std::string report =
      to_string(Checkpoint().add("o", after).load(path(), {.strict = false}));
  EXPECT_TRUE(report.ends_with("'o.Adam.head.updates' is of no use without 'o.Adam.head.moment1'"));
  after.minimize(sum(wider));
  EXPECT_TRUE(near(wider, {0.9, 0.9}));

  Optimizer other_rule({old}, Lamb{});
  EXPECT_ERROR(Checkpoint().add("o", other_rule).load(path()), "missing: 'o.Lamb.head.updates'");
}

TEST_F(Checkpoints, ItDoesNotMatterWhichParametersAreFrozen) {
  const auto make = [](int frozen) {
    Variables p{param({1}), param({1})};
    p[frozen].attributes().trainable = false;
    Optimizer optimizer(p, Adagrad{.initial_accumulator = 5});
    optimizer.minimize(2 * p[0] + 3 * p[1]);
    return optimizer;
  };
  Optimizer saved = make(1);
  Checkpoint().add("", saved).save(path());
  EXPECT_EQ(stored_names(), (Names{"Adagrad.#0.moment", "Adagrad.#0.updates", "Adagrad.#1.updates",
                                   "reel.random", "steps"}));
  Optimizer loaded = make(0);
  Checkpoint().add("", loaded).load(path());
  EXPECT_TRUE(near(loaded.slot(loaded.parameters()[0], "moment"), {9}));
  EXPECT_TRUE(near(loaded.slot(loaded.parameters()[1], "moment"), {5}));
}

TEST_F(Checkpoints, ParametersOfTheSameNameKeepTheirStateInAnyOrder) {
  nn::Linear a(1, 1);
  nn::Linear b(1, 1);
  Optimizer saved({a.weight(), b.weight()}, Momentum{});
  saved.minimize(a.weight() + 100 * b.weight());
  Checkpoint().add("a", a).add("b", b).add("o", saved).save(path());
  EXPECT_TRUE(io::load_safetensors(path()).contains("o.Momentum.b.weight.velocity"));
  Optimizer loaded({b.weight(), a.weight()}, Momentum{});
  Checkpoint().add("o", loaded).add("a", a).add("b", b).load(path());
  EXPECT_TRUE(near(loaded.slot(b.weight(), "velocity"), {100}));
}

TEST_F(Checkpoints, HoldAScheduleThatIsPassedByReference) {
  ReduceOnPlateau plateau({.lr = 1, .patience = 0});
  Optimizer optimizer({param({1})}, SGD{}, {.lr = std::ref(plateau)});
  Checkpoint().add("o", optimizer).save(path());
  EXPECT_TRUE(plateau.observe(kNaN));
  Checkpoint().add("o", optimizer).load(path());
  EXPECT_EQ(optimizer.learning_rate(), 1);
}

TEST_F(Checkpoints, HoldThePassesThatAStepInBackwardHasSummed) {
  const Variable p = param({1});
  Optimizer optimizer({p}, SGD{}, {.lr = 0.1});
  Checkpoint checkpoint;
  checkpoint.add("p", p).add("o", optimizer).save(path());
  {
    const StepInBackward inside(optimizer, 2);
    (p * 100).backward();
    checkpoint.load(path());
    (p * 3).backward();
    checkpoint.save(path());
    (p * 100).backward();
  }
  checkpoint.load(path());
  const StepInBackward inside(optimizer, 2);
  EXPECT_EQ(inside.pending_passes(), 1);
  sum(p).backward();
  EXPECT_TRUE(near(p, {0.6}));
}

TEST_F(Checkpoints, HoldGradientsThatAwaitAStepAndNoOthers) {
  struct Run {
    Variables p{param({0}), param({0}, DType::bf16), parameter(Tensor::zeros({3, 1}))};
    Optimizer optimizer{p, SGD{}, {.lr = 1}};
    Checkpoint checkpoint = Checkpoint().add("p", p).add("o", optimizer);

    void pass(double slope) const {
      const Variable row = embedding(p[2], ids({1}), {.sparse = true});
      (slope * (p[0] + cast(p[1], DType::f32) + sum(row))).backward();
    }
  };
  Run first;
  for (const double slope : {256, 1}) first.pass(slope);  // bf16 has no 257.
  first.checkpoint.save(path());
  Run second;
  second.pass(9);
  second.checkpoint.load(path());
  EXPECT_TRUE(has_rows(second.p[2].grad(), {1}, {257}));
  second.checkpoint.save(path());
  second.checkpoint.load(path());
  second.pass(1);
  second.optimizer.step();
  for (const Variable& p : second.p) EXPECT_EQ(sum(p).item(), -258);

  second.checkpoint.save(path());
  first.checkpoint.load(path());
  EXPECT_FALSE(first.p[0].grad().defined());
}

TEST_F(Checkpoints, KeepWhatAnotherOptimizerLeftOverApart) {
  const Variables p{param({1}), param({1})};
  Optimizer first({p[0]}, SGD{}, {.lr = 0.1});
  Optimizer second({p[1]}, SGD{}, {.lr = 0.1});
  (2 * p[1]).backward();
  first.minimize(p[0] + 5 * p[1]);
  Checkpoint checkpoint;
  checkpoint.add("p", p).add("o", second).save(path());
  checkpoint.load(path());
  second.step();
  EXPECT_TRUE(near(p[1], {0.3}));
  checkpoint.load(path());
  second.minimize(sum(p[1]));
  EXPECT_TRUE(near(p[1], {0.7}));
}

TEST_F(Checkpoints, AScalerCountsARoundOnceWhereverItIsSaved) {
  for (const int steps_before_saving : {0, 1}) {
    const Variables p{param({1}), param({1})};
    std::array optimizers{Optimizer({p[0]}, SGD{}), Optimizer({p[1]}, SGD{})};
    LossScaler first({.initial_scale = 4, .growth_interval = 1});
    first.scale(p[0] + p[1]).backward();
    if (steps_before_saving == 1) first.step(optimizers[0]);
    Checkpoint().add("s", first).save(path());
    LossScaler second({.growth_interval = 1});
    Checkpoint().add("s", second).load(path());
    for (int i = steps_before_saving; i < 2; ++i) second.step(optimizers[i]);
    EXPECT_EQ(second.factor(), 8);
  }
}

TEST_F(Checkpoints, HoldARateThatWasSet) {
  const auto make = [](const LearningRate& lr) {
    Optimizer optimizer({param({1})}, SGD{}, {.lr = lr});
    optimizer.add_group({param({1})}, {.lr = lr});
    return optimizer;
  };
  Optimizer first = make(ReduceOnPlateau({.lr = 0.1}));
  const std::string earlier = path() + "0";
  Checkpoint().add("o", first).save(earlier);
  first.set_learning_rate(0.001, 0);
  Checkpoint().add("o", first).save(path());
  for (int resume = 0; resume < 2; ++resume) {
    Optimizer next = make(ReduceOnPlateau({.lr = 0.2}));
    Checkpoint().add("o", next).load(path());
    EXPECT_EQ(std::pair(next.learning_rate(0), next.learning_rate(1)), std::pair(0.001, 0.2));
    Checkpoint().add("o", next).save(path());
  }
  Checkpoint().add("o", first).load(earlier);
  EXPECT_EQ(first.learning_rate(), 0.1);

  Optimizer set_up = make(ReduceOnPlateau({.lr = 0.1}));
  set_up.set_learning_rate(ReduceOnPlateau({.lr = 0.3}));
  Checkpoint().add("o", set_up).load(earlier);
  EXPECT_EQ(set_up.learning_rate(), 0.3);
}

TEST_F(Checkpoints, AskForAFunctionThatWasSetWhileTraining) {
  const CustomClip halve{[](const Variable& /*p*/, const Variable& g) { return g / 2; }};
  const ExponentialDecay schedule{0.5, 1, 0.5};
  const Variable p = param({1});
  Optimizer first({p}, SGD{});
  first.minimize(sum(p));
  first.set_learning_rate(schedule);
  set_clip(p, halve);
  Checkpoint().add("o", first).save(path());

  const Variable q = param({1});
  Optimizer second({q}, SGD{});
  Checkpoint().add("o", second).load(path());
  EXPECT_ERROR(second.minimize(sum(q)), "set_learning_rate", "call it again");
  second.set_learning_rate(schedule);
  EXPECT_ERROR(second.minimize(sum(q)), "set_clip", "call it again");
  set_clip(q, halve);
  Checkpoint().add("o", second).load(path());
  second.minimize(sum(q));
  EXPECT_TRUE(near(q, {0.875}));
}

TEST_F(Checkpoints, HoldWhatWasChangedOfParametersWhileTraining) {
  struct Run {
    Variables p{param({1}), param({1}), param({1}), param({1}), param({1})};
    Optimizer optimizer{p, SGD{}, {.lr = 1, .clip = ClipByValue{-2, 2}}};
  };
  Run first;
  first.p[0].attributes().lr_scale = 9;  // An option, like all that is set before the first step.
  first.optimizer.minimize(sum(first.p[0]));
  first.p[0].attributes().need_clip = false;
  first.p[1].attributes().lr_scale = 0.25;
  first.p[2].attributes().trainable = false;
  set_clip(first.p[3], ClipByGlobalNorm{0.125, "own"});
  set_regularizer(first.p[4], L2Decay{3});
  Checkpoint().add("o", first.optimizer).save(path());
  for (int resume = 0; resume < 2; ++resume) {
    Run next;
    Checkpoint().add("o", next.optimizer).load(path());
    EXPECT_EQ(std::get<ClipByGlobalNorm>(clip_of(next.p[3])).group, "own");
    next.optimizer.minimize(4 * sum(concat(next.p, 0)));
    EXPECT_TRUE(near(1 - concat(next.p, 0), {4, 0.5, 0, 0.125, 5}));
    Checkpoint().add("o", next.optimizer).save(path());
  }
}

TEST_F(Checkpoints, KeepAListOfNames) {
  std::vector<std::string> saved{"", "New York", "a.b\n"};
  Checkpoint().add("names", saved).save(path());
  for (const size_t length : {0, 2, 5}) {
    std::vector<std::string> loaded(length, "old");
    Checkpoint().add("names", loaded).load(path());
    EXPECT_EQ(loaded, saved);
  }
}

TEST_F(Checkpoints, ContainersTakeTheItemsThatTheFileHas) {
  struct Containers {
    std::vector<Tensor> list;
    std::map<std::string, Tensor> named;
    std::map<std::string, std::vector<Tensor>> nested;
    Tensor best;
    Checkpoint checkpoint =
        Checkpoint().add("list", list).add("named", named).add("nested", nested).add("best", best);
  };
  Containers saved;
  saved.list = {tensor({1}), ids({2, 3})};
  saved.named = {{"fc.weight", tensor({4})}};
  saved.nested = {{"a", {tensor({5}), tensor({6})}}};
  saved.best = tensor({7});
  std::map<std::string, double> numbers{{"top.1", 0.5}};
  Checkpoint().add("n", numbers).save(path());
  numbers.clear();
  Checkpoint().add("n", numbers).load(path());
  EXPECT_EQ(numbers.at("top.1"), 0.5);

  saved.checkpoint.save(path());
  Containers empty;
  empty.checkpoint.load(path());
  ASSERT_EQ(empty.list.size(), 2);
  EXPECT_TRUE(same_bits(empty.list[1], saved.list[1]));
  EXPECT_TRUE(near(empty.named.at("fc.weight"), {4}));
  EXPECT_TRUE(near(empty.nested.at("a").at(1), {6}));
  EXPECT_TRUE(near(empty.best, {7}));

  saved.list.push_back(tensor({8}));
  saved.named["other"] = tensor({9});
  EXPECT_ERROR(saved.checkpoint.load(path()), "missing: 'named.other'");
  EXPECT_EQ(saved.list.size(), 3);
  saved.named.erase("other");
  saved.checkpoint.load(path());
  EXPECT_EQ(saved.list.size(), 2);
}

TEST_F(Checkpoints, ALoadInsideTheLoadersLoopTakesItBack) {
  io::DataLoader loader(iota({4}), {}, {.batch_size = 1, .shuffle = false});
  Checkpoint checkpoint;
  checkpoint.add("loader", loader);
  Values seen;
  while (loader.epoch() < 2) {
    for (const io::Batch& batch : loader) {
      seen.push_back(batch.inputs.item());
      if (seen.size() == 2) checkpoint.save(path());
      if (seen.size() == 5) checkpoint.load(path());
    }
  }
  EXPECT_EQ(seen, (Values{0, 1, 2, 3, 0, 2, 3, 0, 1, 2, 3}));
}

struct Counting : nn::Module {
  int64_t calls = 0;
  void list_own_state(State& state) override { state.add("calls", calls); }
};

struct Outer : nn::Module {
  Counting& inner = add_module("inner", Counting());
};

TEST_F(Checkpoints, HoldAPartsOwnStateTextAndContainers) {
  std::vector<Outer> models(2);
  std::map<std::string, Tensor> extras{{"x", tensor({1})}};
  std::string note = "é";
  const nn::Linear layer(1, 1);
  Checkpoint checkpoint;
  checkpoint.add("models", models).add("extras", extras).add("note", note).add("w", layer.weight());
  models[1].inner.calls = 3;
  checkpoint.save(path());
  EXPECT_EQ(stored_names(), (Names{"extras.x", "models.0.inner.calls", "models.1.inner.calls",
                                   "note", "reel.random", "w"}));
  models[1].inner.calls = 0;
  extras["x"] = tensor({0});
  note = "other";
  checkpoint.load(path());
  EXPECT_EQ(std::tuple(models[1].inner.calls, extras["x"].item(), note), std::tuple(3, 1, "é"));
}

struct Progress {
  int epoch = 0;
  uint64_t tokens = 0;
  float best = 0;
  bool is_warm = false;
  Generator noise{0};

  void list_state(State& state) {
    state.add("epoch", epoch);
    state.add("tokens", tokens);
    state.add("best", best);
    state.add("is_warm", is_warm);
    state.add("noise", noise);
  }
};

TEST_F(Checkpoints, HoldUsersOwnStateWithinItsRange) {
  Progress saved{-3, UINT64_MAX, NAN, true, Generator(UINT64_MAX, 2)};
  saved.noise.rand({9});
  Checkpoint().add("p", saved).save(path());
  Progress loaded;
  Checkpoint().add("p", loaded).load(path());
  EXPECT_EQ(std::tuple(loaded.epoch, loaded.tokens, loaded.is_warm),
            std::tuple(-3, UINT64_MAX, true));
  EXPECT_TRUE(std::isnan(loaded.best));
  EXPECT_TRUE(same_bits(loaded.noise.rand({2}), saved.noise.rand({2})));

  int64_t large = int64_t{1} << 40;
  Checkpoint().add("n", large).save(path());
  EXPECT_ERROR(Checkpoint().add("n", loaded.epoch).load(path()), "'n' is 1099511627776",
               "2147483647");
}

TEST_F(Checkpoints, ALoaderResumesWithAnotherBatchSizeButNotPastItsData) {
  io::DataLoader loader(iota({6}), {}, {.batch_size = 4, .shuffle = false});
  *loader.begin();
  Checkpoint().add("l", loader).save(path());
  io::DataLoader finer(iota({6}), {}, {.batch_size = 1, .shuffle = false});
  Checkpoint().add("l", finer).load(path());
  EXPECT_TRUE(near((*finer.begin()).inputs, {4}));
  io::DataLoader shorter(iota({3}), {});
  EXPECT_ERROR(Checkpoint().add("l", shorter).load(path()), "'l.position' is 4", "0 to 3");
  loader.end_epoch();
  loader.end_epoch();
  EXPECT_EQ(std::pair(loader.epoch(), loader.position()), std::pair(int64_t{1}, int64_t{0}));
}

TEST_F(Checkpoints, NoFlippedBitGetsThrough) {
  const Variable p = parameter(tensor({1, 2}), "p");
  Checkpoint checkpoint;
  checkpoint.add("a", p).add("b", p).save(path());
  const std::string whole = read(path());
  p.value().fill(0);
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    ASSERT_TRUE(fails_with([&] { checkpoint.load(write(damaged), {.strict = false}); },
                           {"Checkpoint::load"}))
        << bit;
  }
  EXPECT_TRUE(near(p, {0, 0}, 0));
}

TEST_F(Checkpoints, RefuseOtherFilesAndMisuse) {
  io::save_safetensors(path(), {});
  EXPECT_ERROR(Checkpoint().load(path()), "no checkpoint format version", "load_safetensors");
  io::save_safetensors(path(), {}, {{"reel.format", "2"}});
  EXPECT_ERROR(Checkpoint().load(path()), "format '2'", "newer Reel");

  const Variables p{parameter(tensor({1}), "w")};
  EXPECT_ERROR(Checkpoint().add("a", p).add("a", p), "already has a 'a'");
  EXPECT_ERROR(Checkpoint().add("reel", p), "kept for the library");
  EXPECT_ERROR(Checkpoint().add("a", p).add("a.w", p[0]).save(path()),
               "two things are named 'a.w'");
  EXPECT_ERROR(Checkpoint().add("a", {Variable()}).save(path()), "'a'", "undefined");
  EXPECT_ERROR(Checkpoint().add("a", {tensor({1})}).save(path()), "none of the 1", "persistable");
  const Tensor broadcast = tensor({1}).expand({2});
  Checkpoint().add("a", broadcast).save(path());
  EXPECT_ERROR(Checkpoint().add("a", broadcast).load(path()), "'a' cannot be written");
}

TEST_F(Checkpoints, ALoadInvalidatesGraphsThatSavedTheOldValues) {
  const Variable p = param({1});
  Checkpoint().add("p", p).save(path());
  const Variable stale = sum(p * p);
  Checkpoint().add("p", p).load(path());
  EXPECT_ERROR(stale.backward(), "mul");
}

}  // namespace
}  // namespace reel::test
