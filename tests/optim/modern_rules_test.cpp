// The runs of tools/golden/modern_rules.py.

#include <algorithm>

#include "support/golden.h"
#include "support/support.h"

namespace reel::test {
namespace {

using namespace optim;
using Shapes = std::vector<Shape>;

constexpr int kGoldenSteps = 24;
constexpr double kGoldenRate = 1.0 / 16;

bool is_recorded(int step) { return step <= 2 || step % 12 == 0; }

Variable end_to_end(const Variables& parts) {
  Variables vectors;
  for (const Variable& part : parts) vectors.push_back(reshape(part.detach(), {-1}));
  return concat(vectors);
}

GoldenCase case_named(const std::vector<GoldenCase>& cases, const std::string& name) {
  return cases.at(std::ranges::find(cases, name, &GoldenCase::name) - cases.begin());
}

class GoldenRun {
 public:
  GoldenRun(const std::string& name, Shapes shapes, DType dtype)
      : shapes_(std::move(shapes)), dtype_(dtype) {
    const std::vector<GoldenCase> cases = read_golden("modern_rules.txt");
    numbers_ = cases[0].tensors.at("drawn");
    golden_ = case_named(cases, name);
    for (const Variable& initial : drawn(0, shapes_)) params_.push_back(parameter(initial.value()));
  }

  const Variables& params() const { return params_; }
  const std::vector<Tensor>& given(const std::string& role) const {
    return golden_.tensors.at(role);
  }

  Variables drawn(int row, const Shapes& shapes) const {
    Variables pieces;
    int64_t end = 0;
    for (const Shape& shape : shapes) {
      const int64_t begin = std::exchange(end, end + shape.numel());
      pieces.emplace_back(numbers_[row].slice(0, begin, end).reshape(shape).to(dtype_).clone());
    }
    return pieces;
  }

  void set_gradients(int step) {
    const Variables noise = drawn(step, shapes_);
    for (size_t i = 0; i < params_.size(); ++i)
      params_[i].set_grad(noise[i] + params_[i].detach() / 2);
  }

  void compare(const std::string& role, int step, double tolerance) const {
    if (!is_recorded(step)) return;
    const Tensor expected = given(role + "_" + std::to_string(step))[0];
    EXPECT_TRUE(near(end_to_end(params_), values_of(expected), 0, tolerance))
        << golden_.name << " in " << to_string(dtype_) << ", " << role << " " << step;
  }

 private:
  Shapes shapes_;
  DType dtype_;
  std::vector<Tensor> numbers_;
  GoldenCase golden_;
  Variables params_;
};

struct Tolerances {
  double f32 = 1e-5, f64 = 1e-13;

  double of(DType dtype) const { return dtype == DType::f32 ? f32 : f64; }
};

void follow_golden(const std::string& name, const Shapes& shapes, const auto& rule,
                   Tolerances tolerances = {}, double lr = kGoldenRate) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for_each_instruction_set([&] {
      GoldenRun run(name, shapes, dtype);
      Optimizer optimizer(run.params(), rule, {.lr = lr});
      for (int step = 1; step <= kGoldenSteps; ++step) {
        run.set_gradients(step);
        optimizer.step();
        run.compare("after", step, tolerances.of(dtype));
      }
    });
  }
}

// There the last one is [5, 6].
Shapes muon_shapes() { return {{4, 4}, {3, 12}, {10, 4}, {5, 2, 3}}; }

// Each side rounds in its own way, so the measure is how far that takes it from the exact run.
TEST(ModernRules, MuonInBf16IsAboutAsAccurateAsPyTorchs) {
  const std::vector<GoldenCase> cases = read_golden("modern_rules.txt");
  const GoldenCase exact = case_named(cases, "Muon+full");
  for_each_instruction_set([&] {
    GoldenRun run("Muon", muon_shapes(), DType::f64);
    Optimizer optimizer(run.params(), Muon{}, {.lr = kGoldenRate});
    for (int step = 1; step <= kGoldenSteps; ++step) {
      run.set_gradients(step);
      optimizer.step();
      if (!is_recorded(step)) continue;
      const std::string role = "after_" + std::to_string(step);
      const auto error = [&](const Variable& x) {
        return norm(x - exact.tensors.at(role)[0]).item();
      };
      EXPECT_LT(error(end_to_end(run.params())), 2 * error(run.given(role)[0])) << role;
    }
  });
}

TEST(ModernRules, MuonFollowsPyTorch) {
  const Shapes shapes = muon_shapes();
  follow_golden("Muon+full", shapes, Muon{.full_precision = true});
  follow_golden("Muon+other", shapes,
                Muon{.momentum = 0.75,
                     .nesterov = false,
                     .weight_decay = 0.25,
                     .scale = MuonScale::match_adamw,
                     .ns_steps = 4,
                     .ns_coefficients = {2, -1.5, 0.5},
                     .epsilon = 2.5,
                     .full_precision = true});
}

TEST(ModernRules, AdafactorFollowsPyTorch) {
  const Shapes shapes{{5, 7}, {2, 3, 4}, {1, 6}, {9}, {}};
  follow_golden("Adafactor", shapes, Adafactor{});
  const Adafactor other{.beta2_decay = -0.5,
                        .epsilon1 = 1.25,
                        .epsilon2 = 0.75,
                        .clip_threshold = 1.125,
                        .weight_decay = 0.25};
  follow_golden("Adafactor+other", shapes, other, {}, 0.5);
}

TEST(ModernRules, SoapFollowsPyTorchOptimizer) {
  const Tolerances tolerances{1e-5, 1e-6};  // It renews the bases in f32.
  follow_golden("SOAP", {{4, 4}, {5, 4}, {3, 2, 1, 4}, {7}, {}}, SOAP{}, tolerances);
  const SOAP other{.beta1 = 0.75,
                   .beta2 = 0.875,
                   .epsilon = 0.125,
                   .weight_decay = 0.25,
                   .shampoo_beta = 0.5,
                   .precondition_frequency = 3,
                   .max_precondition_dim = 4};
  follow_golden("SOAP+other", {{9, 4}, {3, 8}, {2, 5, 3}, {5, 6}}, other, tolerances);
}

void follow_schedule_free(const std::string& name, const ScheduleFreeAdamW& rule,
                          const LearningRate& lr) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    GoldenRun run(name, {{3, 5}, {4}}, dtype);
    Optimizer optimizer(run.params(), rule, {.lr = lr});
    for (int step = 1; step <= kGoldenSteps; ++step) {
      {
        const auto training = optimizer.training();
        run.set_gradients(step);
        optimizer.step();
        run.compare("training", step, Tolerances().of(dtype));
      }
      run.compare("after", step, Tolerances().of(dtype));
    }
  }
}

TEST(ModernRules, ScheduleFreeAdamWFollowsItsAuthors) {
  const auto warmup = [](int64_t n) {
    return kGoldenRate * std::min(static_cast<double>(n + 1) / 8, 1.0);
  };
  for_each_instruction_set([&] {
    follow_schedule_free("ScheduleFreeAdamW", {}, kGoldenRate);
    follow_schedule_free("ScheduleFreeAdamW+warmup", {}, warmup);
    follow_schedule_free("ScheduleFreeAdamW+other",
                         {.beta1 = 0.75, .beta2 = 0.875, .epsilon = 0.125, .weight_decay = 0.25},
                         warmup);
  });
}

void follow_tables(const std::string& name, const RowwiseAdagrad& rule, DType dtype) {
  GoldenRun run(name, {{9, 4}, {4, 8}, {16, 4}}, dtype);
  const Variables& tables = run.params();
  Optimizer optimizer(tables, rule, {.lr = kGoldenRate});
  const Tensor offsets = run.given("offsets")[0].to(DType::i64);
  for (int step = 1; step <= kGoldenSteps; ++step) {
    const Variables ids_of = unbind(run.given("ids")[step - 1].to(DType::i64));
    Variables bags;
    for (size_t i = 0; i < tables.size(); ++i) {
      bags.push_back(embedding_bag(tables[i], ids_of[i].value(), offsets,
                                   {.mode = BagMode::sum, .sparse = true}));
    }
    const Variable sums = concat(bags, 1);
    const Variable noise = concat(run.drawn(step, {{4, 4}, {4, 8}, {4, 4}}), 1);
    optimizer.minimize(sum(sums * (noise + sums / 4)));
    run.compare("after", step, 1e-5);
  }
  Variables moments;
  for (const Variable& table : tables) moments.emplace_back(optimizer.slot(table, "moment"));
  EXPECT_TRUE(near(concat(moments), values_of(run.given("moments")[0]), 1e-5));
}

TEST(ModernRules, RowwiseAdagradFollowsFbgemm) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for_each_instruction_set([&] {
      follow_tables("RowwiseAdagrad", {}, dtype);
      follow_tables("RowwiseAdagrad+other", {.epsilon = 0.125, .initial_accumulator = 0.5}, dtype);
    });
  }
}

}  // namespace
}  // namespace reel::test
