#include "support/with_files.h"

namespace reel::test {
namespace {

using LoraPaths = std::vector<std::string>;

struct TunedBlock : nn::Layer {
  nn::Linear& q_proj = add_module("q_proj", nn::Linear(4, 3));
  nn::Linear& o_proj = add_module("o_proj", nn::Linear(3, 4, {.bias = false}));

  Variable forward(const Variable& x) override { return o_proj(tanh(q_proj(x))); }
};

nn::Sequential tuned_model() {
  return nn::Sequential(TunedBlock(), nn::LayerNorm(4), TunedBlock());
}

Tensor tuning_input() { return Generator(1).randn({5, 4}); }

void disturb_adapters(const nn::Module& model) {
  Generator generator(2);
  for (const Variable& weight : nn::lora_parameters(model))
    weight.value().copy_from(generator.rand(weight.shape()) - 0.5);
}

LoraPaths lora_names_in(const nn::StateDict& values) {
  LoraPaths names;
  for (const auto& [name, value] : values) names.push_back(name);
  return names;
}

class Lora : public WithFiles {};

TEST_F(Lora, AddsTheScaledProductOfItsFactors) {
  nn::Linear layer(2, 2);
  layer.load_state_dict({{"weight", tensor({1, 0, 0, 1}, {2, 2})}, {"bias", tensor({10, 20})}});
  EXPECT_EQ(nn::add_lora(layer, {}, {.rank = 2, .alpha = 6}), LoraPaths{""});
  nn::load_lora_state_dict(layer, {{"lora_A.weight", tensor({1, 2, 0, 1}, {2, 2})},
                                   {"lora_B.weight", tensor({1, 0, 1, 1}, {2, 2})}});
  const Variable y = layer(tensor({1, 2}));
  EXPECT_TRUE(near(y, {11 + 3 * 5, 22 + 3 * 7}));
  sum(y).backward();
  EXPECT_TRUE(near(nn::lora_parameters(layer)[0].grad(), {6, 12, 3, 6}));
  EXPECT_TRUE(near(nn::lora_parameters(layer)[1].grad(), {15, 6, 15, 6}));
  EXPECT_FALSE(layer.weight().grad().defined());
  nn::merge_lora(layer);
  EXPECT_TRUE(near(layer.weight(), {4, 6, 3, 10}));
}

TEST_F(Lora, StartsAsThePlainModelAndTrainsOnlyItsAdapters) {
  nn::Sequential model = tuned_model();
  const Tensor x = tuning_input();
  const Variable before = model(x).detach();
  EXPECT_EQ(nn::add_lora(model, {"q_proj"}, {.rank = 2}), (LoraPaths{"0.q_proj", "2.q_proj"}));
  EXPECT_EQ(nn::add_lora(model, {"2.o_proj"}), LoraPaths{"2.o_proj"});
  EXPECT_TRUE(same_bits(model(x), before));
  for (const auto& [name, value] : model.named_parameters()) {
    EXPECT_EQ(value.stop_gradient(), name.find(".lora_") == std::string::npos) << name;
    EXPECT_EQ(value.attributes().name, name);
  }
  optim::Optimizer optimizer(model.parameters(), optim::Adam{}, {.lr = 0.01});
  for (int step = 0; step < 3; ++step) optimizer.minimize(mse_loss(model(x), x));
  EXPECT_LT(mse_loss(model(x), x).item(), mse_loss(before, x).item());
  nn::remove_lora(model);
  EXPECT_TRUE(same_bits(model(x), before));
}

TEST_F(Lora, MergesIntoThePlainModelsStateDict) {
  nn::Sequential model = tuned_model();
  nn::add_lora(model);
  disturb_adapters(model);
  const Values adapted = values_of(model(tuning_input()));
  {
    const Autocast not_for_the_merge;
    nn::merge_lora(model);
  }
  nn::Sequential plain = tuned_model();
  plain.load_state_dict(model.state_dict());
  EXPECT_TRUE(near(plain(tuning_input()), adapted, 1e-5, 1e-5));
  EXPECT_TRUE(same_bits(nn::deep_copy(model)(tuning_input()), plain(tuning_input())));
  EXPECT_EQ(nn::add_lora(model).size(), 4U);
}

TEST_F(Lora, IsSavedAndLoadedAlone) {
  nn::Sequential model = tuned_model();
  nn::add_lora(model, {"0.q_proj"});
  nn::Sequential other = nn::deep_copy(model);
  disturb_adapters(model);
  const nn::StateDict values = nn::lora_state_dict(model);
  EXPECT_EQ(lora_names_in(values), (LoraPaths{"0.q_proj.lora_A.weight", "0.q_proj.lora_B.weight"}));
  EXPECT_ERROR(nn::load_lora_state_dict(other, {*values.rbegin()}), "load_lora_state_dict",
               "0.q_proj.lora_A.weight");
  EXPECT_EQ(sum(abs(nn::lora_parameters(other)[1])).item(), 0);
  nn::StateDict of_peft;
  for (const auto& [name, value] : values) of_peft["base_model.model." + name] = value;
  nn::load_lora_state_dict(other, of_peft);
  EXPECT_TRUE(same_bits(other(tuning_input()), model(tuning_input())));
}

TEST_F(Lora, IsInCheckpoints) {
  nn::Sequential model = tuned_model();
  nn::add_lora(model);
  io::Checkpoint whole;
  whole.add("model", model);
  io::Checkpoint small;
  small.add("adapters", nn::lora_parameters(model));
  for (io::Checkpoint* checkpoint : {&whole, &small}) {
    disturb_adapters(model);
    const Variable before = model(tuning_input());
    checkpoint->save(folder() + "/run");
    for (const Variable& weight : nn::lora_parameters(model)) weight.value().fill(0);
    checkpoint->load(folder() + "/run");
    EXPECT_TRUE(same_bits(model(tuning_input()), before));
  }
}

TEST_F(Lora, FollowsItsModelIntoHalves) {
  nn::Sequential model = tuned_model();
  nn::add_lora(model, {"q_proj"}, {.alpha = 2});
  disturb_adapters(model);
  const Values exact = values_of(model(tuning_input()));
  {
    const Autocast mixed(DType::f16);
    const Variable y = model(tuning_input());
    EXPECT_TRUE(near(y, exact, 0, 0.03));
    EXPECT_EQ(grad(sum(y), nn::lora_parameters(model)[0]).dtype(), DType::f32);
  }
  model.to(DType::f16);
  nn::add_lora(model, {"o_proj"});
  const Tensor x = tuning_input().to(DType::f16);
  EXPECT_TRUE(near(model(x), exact, 0, 0.03));
  nn::merge_lora(model);
  EXPECT_TRUE(near(model(x), exact, 0, 0.03));
}

TEST_F(Lora, MayBeWiderThanItsLinear) {
  nn::Linear layer(1, 1, {.bias = false, .dtype = DType::bf16});
  layer.weight().value().fill(1);
  nn::add_lora(layer, {}, {.rank = 1, .alpha = 2, .dtype = DType::f32});
  const std::vector<Variable> factors = nn::lora_parameters(layer);
  for (const Variable& factor : factors) factor.value().fill(0.5);
  {
    const Autocast mixed(DType::bf16);
    const Variable y = layer(Tensor::ones({1, 1}));
    EXPECT_EQ(y.item(), 1 + 0.5 * 0.5 * 2);
    const Variable slope = grad(sum(y), factors[0]);
    EXPECT_EQ(slope.dtype(), DType::f32);
    EXPECT_EQ(slope.item(), 0.5 * 2);
  }
  nn::merge_lora(layer);
  EXPECT_EQ(layer.weight().dtype(), DType::bf16);
  EXPECT_EQ(layer.weight().item(), 1.5);
}

TEST_F(Lora, IsMadeOnItsLinearsDevice) {
  nn::Linear layer(4, 2);
  const DeviceScope elsewhere(Device::cpu());
  nn::add_lora(layer);
  EXPECT_EQ(nn::lora_parameters(layer)[0].device(), layer.device());
  EXPECT_EQ(layer(tuning_input()).device(), layer.device());
}

TEST_F(Lora, DropsOnlyItsOwnInputAndOnlyInTraining) {
  nn::Linear layer(4, 2);
  const Tensor x = tuning_input();
  const Variable plain = layer(x);
  nn::add_lora(layer, {}, {.dropout = 1});
  disturb_adapters(layer);
  nn::Sequential model(std::move(layer));
  EXPECT_EQ(nn::lora_parameters(model)[0].attributes().name, "0.lora_A.weight");
  EXPECT_TRUE(same_bits(model(x), plain));
  model.eval();
  EXPECT_FALSE(same_bits(model(x), plain));
}

TEST_F(Lora, RefusesAMergeThatWouldChangeAnotherLayer) {
  nn::Embedding table(5, 4);
  const Variable shared = table.weight();
  nn::Sequential model(std::move(table), nn::Linear(4, 4), nn::Linear(shared));
  nn::add_lora(model);
  disturb_adapters(model);
  const nn::StateDict before = model.state_dict();
  EXPECT_ERROR(nn::merge_lora(model), "merge_lora", "'2.weight' is tied to '0.weight'");
  EXPECT_ERROR(nn::merge_lora(model[2]), "tied to '0.weight' of a Sequential");
  for (const auto& [name, value] : before)
    EXPECT_TRUE(same_bits(model.state_dict().at(name), value));

  nn::Linear first(4, 4);
  nn::add_lora(first);
  {
    const nn::Linear in_another_tree(first.weight());
    EXPECT_ERROR(nn::merge_lora(first), "tied to 'weight' of a Linear");
  }
  nn::merge_lora(first);
}

TEST_F(Lora, RefusesAMergeThatOverflows) {
  nn::Linear layer(1, 1, {.dtype = DType::f16});
  nn::add_lora(layer);
  for (const Variable& weight : nn::lora_parameters(layer)) weight.value().fill(100);
  EXPECT_ERROR(nn::merge_lora(layer), "merge_lora", "not finite in f16");
  EXPECT_LE(abs(layer.weight()).item(), 1);
}

TEST_F(Lora, RefusesBadTargetsAndOptionsAndChangesNothing) {
  nn::Sequential model = tuned_model();
  EXPECT_ERROR(nn::add_lora(model, {"q_proj", "proj"}), "add_lora", "'proj'", "'o_proj', 'q_proj'");
  EXPECT_ERROR(nn::add_lora(model, {"1"}), "no Linear has the path '1'");
  EXPECT_ERROR(nn::add_lora(model[1]), "LayerNorm has no Linear");
  EXPECT_ERROR(nn::add_lora(model, {}, {.rank = 0}), "rank is 0");
  EXPECT_ERROR(nn::add_lora(model, {}, {.alpha = kNaN}), "alpha");
  EXPECT_ERROR(nn::merge_lora(model), "merge_lora", "no adapter");
  EXPECT_FALSE(model.parameters()[0].stop_gradient());
  nn::add_lora(model, {"2.o_proj"});
  EXPECT_ERROR(nn::add_lora(model), "'2.o_proj' has an adapter already");
  EXPECT_ERROR(nn::add_lora(model, {"lora_A"}), "no Linear has the path");
  EXPECT_EQ(nn::lora_parameters(model).size(), 2U);
}

}  // namespace
}  // namespace reel::test
