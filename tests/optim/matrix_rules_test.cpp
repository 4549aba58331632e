// What golden trajectories do not show of Muon, Adafactor and SOAP.

#include <cmath>

#include "support/support.h"

namespace reel::test {
namespace {

using namespace optim;

bool has_only_finite(const Variable& x) { return all(isfinite(x)).item() != 0; }

// What a first step at a rate of 1 takes from a parameter of zeros.
Variable first_change(const auto& rule, const Variable& gradient) {
  Variable p = parameter(Tensor::zeros(gradient.shape(), gradient.dtype()));
  Optimizer optimizer({p}, rule, {.lr = 1});
  p.set_grad(gradient);
  optimizer.step();
  return -p.detach();
}

void for_each_matrix_rule(const auto& body) {
  body(Muon{});
  body(Muon{.epsilon = 0, .full_precision = true});
  body(Adafactor{});
  body(Adafactor{.epsilon1 = 0, .epsilon2 = 0});
  body(SOAP{.precondition_frequency = 1});
  body(SOAP{.epsilon = 0, .precondition_frequency = 2});
}

TEST(MatrixRules, StayFiniteForZerosAndTinyGradients) {
  seed(1);
  for_each_matrix_rule([](const auto& rule) {
    for (const double size : {0.0, 1e-30, 1e-21}) {
      for (const double start : {0.0, 1.0}) {
        SCOPED_TRACE(testing::Message() << rule.name << " " << size << " " << start);
        Variable p = parameter(Tensor::full({3, 2, 4}, start));
        Optimizer optimizer({p}, rule);
        for (int step = 0; step < 4; ++step) {
          p.set_grad(Tensor::randn(p.shape()) * size);
          optimizer.step();
        }
        EXPECT_TRUE(near(p, Values(24, start), 0, size == 0 ? 1e-3 * start : 0.1));
        p.set_grad(Tensor::randn(p.shape()));
        optimizer.step();
        EXPECT_TRUE(has_only_finite(p));
      }
    }
  });
}

TEST(MatrixRules, TakeEmptyTensors) {
  for_each_matrix_rule([](const auto& rule) {
    Variables params;
    for (const Shape& shape : {Shape{0, 3}, Shape{3, 0}, Shape{2, 0, 2}, Shape{0, 2, 2}})
      params.push_back(parameter(Tensor::zeros(shape)));
    Optimizer optimizer(params, rule);
    for (int step = 0; step < 3; ++step) {
      for (Variable& p : params) p.set_grad(Tensor::zeros(p.shape()));
      optimizer.step();
    }
    EXPECT_EQ(optimizer.applied_steps(), 3) << rule.name;
  });
}

TEST(MatrixRules, ChangeNothingAtARateOfZero) {
  seed(2);
  for_each_matrix_rule([](const auto& rule) {
    const Tensor start = Tensor::randn({5, 3});
    Variable p = parameter(start);
    Optimizer optimizer({p}, rule, {.lr = 0});
    for (int step = 0; step < 3; ++step) {
      p.set_grad(Tensor::randn(p.shape()));
      optimizer.step();
    }
    EXPECT_TRUE(same_bits(p, start)) << rule.name;
  });
}

TEST(MatrixRules, DoNotDecayWhatNoDecayPicks) {
  for_each_matrix_rule([](auto rule) {
    rule.weight_decay = 0.5;
    rule.no_decay = [](const Variable& p) { return p.attributes().name == "kept"; };
    Variables params{parameter(Tensor::ones({2, 2}), "kept"), parameter(Tensor::ones({2, 2}))};
    Optimizer optimizer(params, rule, {.lr = [](int64_t n) { return n == 0 ? 0 : 0.5; }});
    for (int step = 0; step < 2; ++step) {
      for (Variable& p : params) p.set_grad(Tensor::zeros({2, 2}));
      optimizer.step();
    }
    EXPECT_TRUE(near(params[0], Values(4, 1))) << rule.name;
    EXPECT_TRUE(near(params[1], Values(4, 0.75))) << rule.name;
  });
}

TEST(MatrixRules, RefuseBadOptions) {
  const auto make = [](const auto& rule) { Optimizer({parameter(Tensor::ones({2, 2}))}, rule); };
  EXPECT_ERROR(make(Muon{.momentum = 1}), "Muon", "momentum is 1");
  EXPECT_ERROR(make(Muon{.weight_decay = -1}), "Muon", "weight_decay is -1");
  EXPECT_ERROR(make(Muon{.ns_steps = 0}), "Muon", "ns_steps is 0");
  EXPECT_ERROR(make(Muon{.ns_steps = 100}), "Muon", "ns_steps is 100");
  EXPECT_ERROR(make(Muon{.ns_coefficients = {1, kNaN, 0}}), "Muon", "ns_coefficients is nan");
  EXPECT_ERROR(make(Muon{.epsilon = kInf}), "Muon", "epsilon is inf");
  EXPECT_ERROR(make(Adafactor{.beta2_decay = 0.8}), "Adafactor", "beta2_decay is 0.8");
  EXPECT_ERROR(make(Adafactor{.epsilon1 = -1}), "Adafactor", "epsilon1 is -1");
  EXPECT_ERROR(make(Adafactor{.epsilon2 = kNaN}), "Adafactor", "epsilon2 is nan");
  EXPECT_ERROR(make(Adafactor{.clip_threshold = 0.5}), "Adafactor", "clip_threshold is 0.5");
  EXPECT_ERROR(make(Adafactor{.weight_decay = -1}), "Adafactor", "weight_decay is -1");
  EXPECT_ERROR(make(SOAP{.beta1 = 1}), "SOAP", "beta1 is 1");
  EXPECT_ERROR(make(SOAP{.beta2 = -0.5}), "SOAP", "beta2 is -0.5");
  EXPECT_ERROR(make(SOAP{.epsilon = -1}), "SOAP", "epsilon is -1");
  EXPECT_ERROR(make(SOAP{.weight_decay = kNaN}), "SOAP", "weight_decay is nan");
  EXPECT_ERROR(make(SOAP{.shampoo_beta = 2}), "SOAP", "shampoo_beta is 2");
  EXPECT_ERROR(make(SOAP{.precondition_frequency = 0}), "SOAP", "precondition_frequency is 0");
  EXPECT_ERROR(make(SOAP{.max_precondition_dim = 0}), "SOAP", "max_precondition_dim is 0");
}

TEST(Muon, RefusesVectorsAndNamesTheCallForThem) {
  EXPECT_ERROR(Optimizer({param({1, 2, 3})}, Muon{}), "Muon", "[3]", "muon_with_adamw");
}

// Their Gram matrices take more than one strip.
TEST(Muon, MapsEachSingularValueByItsPolynomial) {
  seed(3);
  constexpr int64_t kRank = 70;
  const Variable values = 1 / linspace(1, 20, kRank, DType::f64);
  Variable mapped = values / norm(values);
  for (int step = 0; step < 5; ++step)
    mapped = 3.4445 * mapped - 4.775 * pow(mapped, 3) + 2.0315 * pow(mapped, 5);

  for (const Shape& shape : {Shape{kRank, 71}, Shape{kRank, 110}, Shape{110, kRank}}) {
    const Variable u = qr(Tensor::randn({shape[0], kRank}, DType::f64)).q;
    const Variable v = qr(Tensor::randn({shape[1], kRank}, DType::f64)).q;
    const Variable expected = linear(u * mapped, v) * std::sqrt(shape[0] > kRank ? 110 / 70.0 : 1);
    const auto error_of = [&](const Muon& rule) {
      return (norm(first_change(rule, linear(u * values, v)) - expected) / norm(expected)).item();
    };
    EXPECT_LT(error_of({.full_precision = true}), 1e-12) << to_string(shape);
    EXPECT_LT(error_of({}), 0.03) << to_string(shape);
  }
}

TEST(Muon, StaysBoundedOverManyStepsOnGradientsOfLowRank) {
  seed(4);
  for (int trial = 0; trial < 8; ++trial) {
    const Variable gradient = matmul(Tensor::randn({6, 2}), Tensor::randn({2, 12}));
    for (const int steps : {5, 40})
      EXPECT_LT(max(svdvals(first_change(Muon{.ns_steps = steps}, gradient))).item(), 1.3);
  }
}

TEST(Muon, HasTheSameBitsOnAnyThreadCountForALargeMatrix) {
  SKIP_ON_A_GPU();
  seed(5);
  const Tensor gradient = Tensor::randn({200, 130});
  expect_same_on_any_thread_count([&] { return Variables{first_change(Muon{}, gradient)}; });
}

TEST(Adafactor, KeepsOnlyMeansOfRowsAndColumns) {
  Variable p = parameter(Tensor::zeros({2, 3}));
  Optimizer optimizer({p}, Adafactor{});
  p.set_grad(tensor({1, 2, 2, 3, 0, 6}, {2, 3}));
  optimizer.step();
  EXPECT_TRUE(near(optimizer.slot(p, "row_variance"), {3, 15}));
  EXPECT_TRUE(near(optimizer.slot(p, "column_variance"), {5, 2, 20}));
}

TEST(Adafactor, TakesGradientsWhoseFourthPowerWouldOverflow) {
  EXPECT_TRUE(near(first_change(Adafactor{}, Tensor::full({2, 3}, 1e15)), Values(6, 1e-3)));
}

TEST(Soap, KeepsBasesForTheAxesThatAreShortEnough) {
  const Variable p = parameter(Tensor::zeros({9, 4}));
  const Optimizer optimizer({p}, SOAP{.max_precondition_dim = 8});
  EXPECT_EQ(optimizer.slot(p, "basis1").shape(), (Shape{4, 4}));
  EXPECT_ERROR(optimizer.slot(p, "basis0"), "basis0");
}

// For each parameter, M for Muon or A for AdamW.
std::string rules_of(const Optimizer& optimizer, const Variables& params) {
  std::string letters;
  for (const Variable& p : params)
    letters += fails_with([&] { optimizer.slot(p, "moment1"); }, {"moment1"}) ? 'M' : 'A';
  return letters;
}

struct TiedModel : nn::Module {
  nn::Embedding& words = add_module("words", nn::Embedding(6, 4));
  nn::EmbeddingBag& bags = add_module("bags", nn::EmbeddingBag(6, 4));
  nn::Linear& hidden = add_module("hidden", nn::Linear(4, 4));
  nn::Linear& head = add_module("head", nn::Linear(words.weight()));
};

TEST(MuonWithAdamW, LeavesTablesToAdamWAlsoIfTiedCopiedLoadedOrConverted) {
  const TiedModel model;
  EXPECT_EQ(rules_of(muon_with_adamw(model.parameters()), model.parameters()), "AAMA");
  TiedModel copy = nn::deep_copy(model);
  copy.load_state_dict(model.state_dict());
  copy.to(DType::bf16);
  EXPECT_EQ(rules_of(muon_with_adamw(copy.parameters()), copy.parameters()), "AAMA");
}

TEST(MuonWithAdamW, GivesMuonFiltersButNoSingleRowsOrWhatTheFilterPicks) {
  Variables params;
  for (const Shape& shape : {Shape{2, 3, 1, 1}, Shape{1, 5, 4}, Shape{4, 1}, Shape{}, Shape{2, 2}})
    params.push_back(parameter(Tensor::zeros(shape)));
  params.push_back(parameter(Tensor::zeros({2, 2}), "head"));
  const auto is_head = [](const Variable& p) { return p.attributes().name == "head"; };
  EXPECT_EQ(rules_of(muon_with_adamw(params, {}, {.to_adamw = is_head}), params), "MAAAMA");
}

TEST(MuonWithAdamW, StepsAsBothRulesDoAtOneRate) {
  seed(6);
  const Tensor of_matrix = Tensor::randn({3, 50});
  const Tensor of_vector = Tensor::randn({3});
  const auto changes = [&](const MuonRules& rules) {
    Variables params{parameter(Tensor::zeros({3})), parameter(Tensor::zeros({3, 50}))};
    muon_with_adamw(params, {.lr = 1}, rules)
        .apply_gradients({{params[0], of_vector}, {params[1], of_matrix}});
    return std::pair(-params[0].detach(), -params[1].detach());
  };
  const auto [vector, matrix] = changes({.muon = {.momentum = 0.5}, .adamw = {.epsilon = 1}});
  EXPECT_TRUE(same_bits(vector, first_change(AdamW{.epsilon = 1}, of_vector)));
  EXPECT_TRUE(same_bits(
      matrix, first_change(Muon{.momentum = 0.5, .scale = MuonScale::match_adamw}, of_matrix)));
  EXPECT_TRUE(same_bits(changes({.muon = {.scale = MuonScale::original}}).second,
                        first_change(Muon{}, of_matrix)));
}

TEST(MuonWithAdamW, LeavesOutAGroupThatWouldBeEmpty) {
  const Variables params{parameter(Tensor::zeros({2, 2})), param({1})};
  EXPECT_EQ(muon_with_adamw(params, {.lr = 0.5}).learning_rate(1), 0.5);
  EXPECT_EQ(rules_of(muon_with_adamw({params[0]}), {params[0]}), "M");
  EXPECT_EQ(rules_of(muon_with_adamw({params[1]}), {params[1]}), "A");
  EXPECT_ERROR(muon_with_adamw({params[0]}).learning_rate(1), "group");
}

TEST(MuonWithAdamW, RefusesBadArguments) {
  EXPECT_ERROR(muon_with_adamw({}), "muon_with_adamw", "empty");
  EXPECT_ERROR(muon_with_adamw({param({1}), Variable()}), "muon_with_adamw", "parameter 1");
  EXPECT_ERROR(muon_with_adamw({param({1})}, {}, {.muon = {.momentum = 2}}), "momentum is 2");
}

TEST(MuonWithAdamW, TrainsAModelWithASparseTable) {
  seed(7);
  nn::Embedding table(8, 6, {.sparse = true});
  nn::Linear hidden(6, 8);
  const Tensor words = arange(8);
  const auto loss = [&] { return cross_entropy(hidden(table(words)), words); };
  const double before = loss().item();
  Optimizer optimizer = muon_with_adamw({table.weight(), hidden.weight(), hidden.bias()},
                                        {.lr = 0.1, .sparse = SparseUpdate::lazy});
  for (int step = 0; step < 20; ++step) optimizer.minimize(loss());
  EXPECT_LT(loss().item(), before / 10);
}

}  // namespace
}  // namespace reel::test
