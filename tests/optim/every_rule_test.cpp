// What holds for every rule.

#include <cmath>

#include "support/rules.h"
#include "support/with_files.h"

namespace reel::test {
namespace {

using namespace optim;

class EveryRule : public WithFiles, public testing::WithParamInterface<size_t> {
 protected:
  static const NamedRule& rule() { return all_rules()[GetParam()]; }
  static const RuleTraits& traits() { return rule().traits; }
  static bool is_ftrl() { return rule().name.starts_with("Ftrl"); }

  static void for_each_setting(const std::function<void(const Options&)>& body) {
    const auto halve = [](const Variable&, const Variable& g) { return g / 2; };
    const auto add_cube = [](const Variable& p, const Variable& g) { return g + 0.1 * p * p * p; };
    const std::vector<Options> settings{
        {},
        {.clip = ClipByValue{-0.5, 0.7}},
        {.clip = ClipByValue{0.1, 0.7}},
        {.clip = ClipByGlobalNorm{2}},
        {.regularizer = L2Decay{0.1}},
        {.clip = ClipByNorm{2}, .regularizer = L1Decay{0.1}},
        {.clip = CustomClip{halve}, .regularizer = L2Decay{0.1}},
        {.clip = ClipByGlobalNorm{2}, .regularizer = CustomRegularizer{add_cube}}};
    for (size_t i = 0; i < settings.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "setting " << i);
      Options options = settings[i];
      options.lr = 0.1;
      body(options);
    }
  }

  // Tables in each dtype, whose gradients are dense in even steps and sparse in odd ones.
  static Variables make_tables(uint64_t seed, int64_t height, int64_t width = 19) {
    Generator generator(seed);
    Variables tables;
    for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
      tables.push_back(parameter(generator.randn({height, width}, dtype), to_string(dtype)));
    }
    return tables;
  }

  static void take_steps(Optimizer& optimizer, int count) {
    const auto training = optimizer.training();
    for (int i = 0; i < count; ++i) {
      Generator generator(optimizer.applied_steps());
      for (Variable& table : optimizer.parameters()) {
        const int64_t height = table.shape()[0];
        const Tensor values = generator.randn(table.shape(), table.dtype());
        const SelectedRows rows(height, generator.randperm(height).slice(0, 0, height / 2),
                                values.slice(0, 0, height / 2));
        table.set_grad(optimizer.applied_steps() % 2 == 0 ? Variable(values) : rows);
      }
      optimizer.step();
    }
  }

  void expect_exact_resume(const Options& options) const {
    const int64_t width = traits().reach == RuleTraits::Reach::row ? 70 : 19;
    const std::string path = folder() + "/run";
    const Variables unbroken = make_tables(4, 10, width);
    Optimizer first = rule().make(unbroken, options);
    take_steps(first, 3);
    io::Checkpoint().add("model", unbroken).add("optimizer", first).save(path);
    take_steps(first, 4);

    const Variables resumed = make_tables(5, 10, width);
    Optimizer second = rule().make({resumed.rbegin(), resumed.rend()}, options);
    take_steps(second, 1);
    io::Checkpoint().add("optimizer", second).add("model", resumed).load(path);
    Optimizer third = rule().make(resumed, options);  // In the first order, for `take_steps`.
    io::Checkpoint().add("optimizer", second).save(path);
    io::Checkpoint().add("optimizer", third).load(path);
    take_steps(third, 4);
    for (size_t i = 0; i < resumed.size(); ++i) EXPECT_TRUE(same_bits(resumed[i], unbroken[i]));
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryRule, testing::Range<size_t>(0, all_rules().size()),
                         [](const auto& each) { return all_rules()[each.param].name; });

TEST_P(EveryRule, DescendsAQuadratic) {
  const std::string& name = rule().name;
  const double lr = name == "LarsMomentum" || name == "Adadelta" ? 10 : 0.2;  // They scale it down.
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
    const Variable p = parameter(tensor({3, -2, 0.5}, traits().shape_for(3), dtype));
    const auto loss = [&] {
      return sum(tensor({1, 2, 0.5}) * pow(cast(p, DType::f32) - tensor({1, -1, 2}), 2));
    };
    Optimizer optimizer = rule().make({p}, {.lr = CosineAnnealing{lr, 400}});
    if (is_ftrl()) optimizer.set_learning_rate(1);
    const double first = loss().item();
    {
      const auto training = optimizer.training();
      for (int step = 0; step < 400; ++step) optimizer.minimize(loss());
    }
    EXPECT_LT(loss().item(), first / 10) << to_string(dtype);
  }
}

TEST_P(EveryRule, ExactMatchesTheDenseGradient) {
  for_each_setting([](Options options) {
    Generator generator(1);
    for (const Shape& shape : {Shape{5}, {500, 19}, {3, 2, 4200}}) {
      const Tensor initial = generator.randn(shape, DType::f64);
      Variable sparse = parameter(initial);
      Variable other = parameter(initial);
      options.sparse = SparseUpdate::exact;
      if (shape.rank() < 2 && traits().refuses_vectors) {
        EXPECT_ERROR(rule().make({sparse}, options), "[5]", "two axes");
        continue;
      }
      Optimizer of_sparse = rule().make({sparse}, options);
      options.sparse = SparseUpdate::lazy;  // Ftrl is held to this, in place of the dense gradient.
      Optimizer of_other = rule().make({other}, options);
      const auto sparse_training = of_sparse.training();
      const auto other_training = of_other.training();
      const int64_t last = shape[0] - 1;
      for (const Ids& rows : {Ids{last, 0, last}, Ids{}, Ids{1, last / 2}}) {
        Shape listed = shape;
        listed[0] = std::ssize(rows);
        // Their squares add exactly. SOAP would magnify a last bit in which the two norms differed.
        const Tensor values = round(generator.randn(listed, DType::f64) * 4096) / 4096;
        sparse.set_grad(SelectedRows(shape[0], ids(rows), values));
        other.set_grad(is_ftrl() ? sparse.grad() : to_dense(sparse.grad()));
        of_sparse.step();
        of_other.step();
      }
      EXPECT_LT(max(abs(sparse - other)).item(), 1e-13);
      EXPECT_GT(max(abs(sparse - initial)).item(), 0);
    }
  });
}

TEST_P(EveryRule, LazyTreatsTheListedRowsAsATableOfTheirOwn) {
  for_each_setting([](Options options) {
    options.sparse = SparseUpdate::lazy;
    Generator generator(2);
    const Tensor order = generator.randperm(600);
    const Tensor listed = order.slice(0, 0, 500);
    const Tensor others = order.slice(0, 500, 600);
    const Tensor initial = generator.randn({600, 19}, DType::f64);
    Variable table = parameter(initial);
    Variable rows = parameter(take_rows(initial, listed));
    Optimizer of_table = rule().make({table}, options);
    Optimizer of_rows = rule().make({rows}, options);
    const auto table_training = of_table.training();
    const auto rows_training = of_rows.training();
    for (int step = 0; step < 2; ++step) {
      rows.set_grad(generator.randn(rows.shape(), DType::f64));
      table.set_grad(SelectedRows(600, listed, rows.grad().value()));
      if (traits().refuses_lazy()) {
        EXPECT_ERROR(of_table.step(), "cannot be lazy");
        EXPECT_TRUE(same_bits(table, initial));
        return;
      }
      of_table.step();
      of_rows.step();
    }
    EXPECT_LT(max(abs(index_select(table, 0, listed) - rows)).item(), 1e-13);
    EXPECT_TRUE(same_bits(index_select(table, 0, others), take_rows(initial, others)));
  });
}

TEST_P(EveryRule, HasTheSameBitsOnAnyThreadCount) {
  expect_same_on_any_thread_count([] {
    Variables tables = make_tables(3, 900);
    Optimizer optimizer =
        rule().make(tables, {.clip = ClipByGlobalNorm{1}, .regularizer = L2Decay{0.1}});
    take_steps(optimizer, 2);
    return tables;
  });
}

TEST_P(EveryRule, RoundsByChanceAsItsSeedAloneDecides) {
  const auto train = [](uint64_t seed) {
    Variables table{parameter(Generator(3).randn({900, 41}, DType::bf16))};
    Optimizer optimizer = rule().make(table, {.lr = 0.1, .rounding = StochasticRounding{seed}});
    take_steps(optimizer, 2);
    EXPECT_ERROR(optimizer.slot(table[0], "master"), "no slot");
    return table;
  };
  expect_same_on_any_thread_count([&] { return train(1); });
  EXPECT_FALSE(same_bits(train(1)[0], train(2)[0]));
}

// The f32 twin starts each step from the rounded values, so the two have the same slots throughout.
TEST_P(EveryRule, RoundsByChanceToANeighbourOfTheF32Result) {
  Generator generator(4);
  Variable half = parameter(generator.randn({30, 41}, DType::bf16));
  Variable single = parameter(Tensor::zeros(half.shape()));
  Optimizer optimizer = rule().make({half, single}, {.lr = 0.1, .rounding = StochasticRounding{}});
  const auto training = optimizer.training();
  for (int step = 0; step < 4; ++step) {
    single.value().copy_from(half.value().to(DType::f32));
    const Variable rows = SelectedRows(30, ids({29, step}), generator.randn({2, 41}, DType::bf16));
    half.set_grad(step % 2 == 0 ? generator.randn(half.shape(), DType::bf16) : rows);
    single.set_grad(cast(half.grad(), DType::f32));
    optimizer.step();
    EXPECT_TRUE(near(half, values_of(single), 0x1p-7)) << step;
  }
}

TEST_P(EveryRule, GoesOnFromACheckpointAsIfItHadNeverStopped) {
  const Options options{.lr = ExponentialDecay{0.1, 2, 0.5}, .regularizer = L2Decay{0.1}};
  expect_exact_resume(options);
}

TEST_P(EveryRule, GoesOnFromACheckpointWithoutAMaster) {
  expect_exact_resume({.lr = 0.1, .rounding = StochasticRounding{3}});
}

TEST_P(EveryRule, UpdatesHalvesThroughAnF32Master) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const SparseUpdate sparse : {SparseUpdate::exact, SparseUpdate::lazy}) {
      Generator generator(6);
      Variable half = parameter(generator.randn({500, 19}, dtype));
      Variable single = parameter(half.value().to(DType::f32));
      const Options options{.clip = ClipByNorm{50}, .regularizer = L2Decay{0.1}, .sparse = sparse};
      Optimizer optimizer = rule().make({half, single}, options);
      const auto training = optimizer.training();
      for (int step = 0; step < 4; ++step) {
        const Variable rows = SelectedRows(500, ids({499, step}), generator.randn({2, 19}, dtype));
        half.set_grad(step % 2 == 0 ? generator.randn(half.shape(), dtype) : rows);
        single.set_grad(cast(half.grad(), DType::f32));
        if (sparse == SparseUpdate::lazy && half.grad().is_sparse() && traits().refuses_lazy()) {
          EXPECT_ERROR(optimizer.step(), "cannot be lazy");
        } else {
          optimizer.step();
        }
      }
      EXPECT_TRUE(same_bits(optimizer.slot(half, "master"), single));
      EXPECT_TRUE(same_bits(half, single.value().to(dtype)));
    }
  }
}

TEST_P(EveryRule, StepsInsideBackwardAsItDoesAfterIt) {
  const auto train = [](bool is_inside) {
    seed(7);
    nn::Sequential model(nn::Linear(3, 4), nn::Tanh(), nn::Linear(4, 2));
    Variables taken = model.parameters();
    if (traits().refuses_vectors) std::erase_if(taken, [](const auto& p) { return p.rank() < 2; });
    Optimizer optimizer = rule().make(
        taken,
        {.lr = InverseTimeDecay{0.1, 1, 1}, .clip = ClipByNorm{1}, .regularizer = L2Decay{0.1}});
    const auto training = optimizer.training();
    std::optional<StepInBackward> inside;
    if (is_inside) inside.emplace(optimizer, 2);
    for (int pass = 1; pass <= 6; ++pass) {
      sum(pow(model(Tensor::randn({5, 3})), 2)).backward();
      if (is_inside || pass % 2 != 0) continue;
      optimizer.step();
      optimizer.clear_grad();
    }
    return model.parameters();
  };
  const Variables inside = train(true);
  const Variables after = train(false);
  for (size_t i = 0; i < inside.size(); ++i) EXPECT_TRUE(same_bits(inside[i], after[i]));
}

TEST_P(EveryRule, TakesTheSameStepsUnderALossScale) {
  const auto train = [](bool is_scaled) {
    Generator generator(8);
    Variable p = parameter(generator.randn({6, 35}));
    Optimizer optimizer = rule().make({p}, {.lr = 0.1, .regularizer = L2Decay{0.1}});
    const auto training = optimizer.training();
    LossScaler scaler;
    for (int step = 0; step < 3; ++step) {
      const Tensor slopes = generator.randn(p.shape());
      if (is_scaled) {
        EXPECT_FALSE(scaler.minimize(optimizer, sum(p) * 1e38).applied);
        scaler.minimize(optimizer, sum(p * slopes));
      } else {
        optimizer.minimize(sum(p * slopes));
      }
    }
    return p;
  };
  EXPECT_TRUE(same_bits(train(true), train(false)));
}

TEST_P(EveryRule, StaysFiniteAtZeroAndStillAtARateOfZero) {
  const auto leaf = [](const Values& values, const Values& gradient) {
    const Shape shape = traits().shape_for(std::ssize(values));
    Variable p = parameter(tensor(values, shape));
    p.set_grad(tensor(gradient, shape));
    return p;
  };
  const Variable p = leaf({0, 0, 1, -2}, {0, 1e-30, 0, 3});
  const Variable zeros = leaf({0, 0}, {0, 0});
  Optimizer optimizer = rule().make({p, zeros, leaf({}, {})}, {.lr = LinearWarmup{2, 0.1}});
  const auto training = optimizer.training();
  optimizer.step();
  EXPECT_TRUE(near(p, {0, 0, 1, -2}, 0));
  for (int step = 0; step < 3; ++step) optimizer.step();
  EXPECT_LT(max(abs(p)).item(), 10);
  EXPECT_TRUE(near(zeros, {0, 0}, 0));
}

}  // namespace
}  // namespace reel::test
