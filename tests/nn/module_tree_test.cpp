#include <memory>
#include <optional>

#include "support/with_files.h"

namespace reel::test {
namespace {

// Through a base, it would replace the parameters and leave what `forward` uses.
static_assert(!std::is_assignable_v<nn::Layer&, nn::Linear>);
static_assert(!std::is_assignable_v<nn::WeightedLayer&, nn::Linear>);
static_assert(!std::is_assignable_v<nn::Module&, nn::Linear>);

nn::Linear times(double factor) {
  nn::Linear layer(1, 1, {.bias = false});
  layer.weight().value().fill(factor);
  return layer;
}

TEST(Sequential, ReplacesAStepInItsForwardAndItsFilesAlike) {
  nn::Sequential model(times(2), relu, nn::Sequential(times(3), times(4)));
  model.eval();
  model.replace(2, times(5));
  model.replace(1, nn::Dropout(0.99));
  EXPECT_TRUE(near(model(tensor({1})), {10}));
  EXPECT_EQ(model.state_dict().size(), 2);
  EXPECT_TRUE(near(model.state_dict().at("2.weight"), {5}));
  EXPECT_EQ(model.parameters()[1].attributes().name, "2.weight");
  EXPECT_ERROR(model.replace(3, relu), "no step 3");
}

struct Doubled : nn::Linear {
  Doubled() : Linear(times(1)) {}
  Variable forward(const Variable& x) override { return 2 * Linear::forward(x); }
};

struct Headed : nn::Module {
  nn::Linear& head = add_module("head", times(2));
  nn::Linear& doubled = add_module("doubled", Doubled());
};

TEST(Module, TakesAnAssignedPartOfTheSameTypeAlone) {
  Headed model;
  model.head = times(7);
  EXPECT_TRUE(near(model.head(tensor({1})), {7}));
  EXPECT_TRUE(near(model.state_dict().at("head.weight"), {7}));
  EXPECT_EQ(model.head.weight().attributes().name, "head.weight");
  EXPECT_ERROR(model.doubled = times(7), "a Linear cannot be assigned to a Doubled");
}

TEST(ModuleList, KeepsTheTypeOfADerivedPart) {
  nn::ModuleList<nn::Linear> list;
  list.append(Doubled());
  EXPECT_TRUE(near(list[0](tensor({1})), {2}));
}

struct Forgetful : nn::Module {
  nn::Linear& a = add_module("a", times(1));
  std::optional<nn::Linear> b = times(2);
};

TEST(Module, RefusesAPlainMemberWithWeights) {
  Forgetful model;
  EXPECT_ERROR(model.parameters(), "Forgetful has a Linear", "'weight'", "add_module(");
  EXPECT_ERROR(model.state_dict(), "plain member");
  EXPECT_ERROR(model.eval(), "plain member");
  EXPECT_ERROR(io::Checkpoint().add("model", model).save("unwritten"), "plain member");
  EXPECT_ERROR(nn::ModuleList<Forgetful>(1), "plain member");
  model.b.reset();
  EXPECT_EQ(model.parameters().size(), 1);
}

struct Gained : nn::Module {
  Variable gain = parameter(tensor({1, 2}));
  using Module::add_parameter;
};

struct Assigned : nn::Module {
  explicit Assigned(const Variable& from_outside) {
    if (from_outside.defined()) gain = from_outside;
    if (!gain.defined()) gain = parameter(tensor({1}));
  }
  Variable gain;
};

TEST(Module, RefusesAParameterThatIsMadeAsAPlainMember) {
  Gained model;
  EXPECT_ERROR(model.parameters(), "Gained has a [2] parameter", "add_parameter(");
  model.add_parameter("gain", model.gain);
  EXPECT_EQ(model.parameters().size(), 1);
  EXPECT_ERROR(Assigned({}).state_dict(), "plain member");
  EXPECT_TRUE(Assigned(param({1})).parameters().empty());
}

TEST(Module, RefusesToBeUsedWhereItWasBeforeAMove) {
  nn::Sequential encoder(times(2), relu);
  io::Checkpoint checkpoint;
  checkpoint.add("encoder", encoder);
  nn::Sequential* const old_place = &encoder;
  nn::Sequential model(std::move(encoder), relu);
  EXPECT_ERROR((*old_place)(tensor({1})), "Sequential has been moved");
  EXPECT_ERROR(checkpoint.save("unwritten"), "has been moved");
  *old_place = nn::Sequential(times(3), relu);
  EXPECT_TRUE(near((*old_place)(tensor({1})), {3}));
}

TEST(Module, DoesNotTakeItsNeighboursForMembers) {
  struct {
    Headed first;
    nn::Linear second = times(1);
  } pair;
  EXPECT_EQ(pair.first.parameters().size(), 2);
}

struct Dropping : nn::Layer {
  nn::Dropout member{0.99};
  std::unique_ptr<nn::Dropout> apart = std::make_unique<nn::Dropout>(0.99);
  Variable forward(const Variable& x) override { return nn::Dropout(0.99)((*apart)(member(x))); }
};

TEST(Module, SwitchesTheModeOfLayersWithoutWeightsThatWereNotAdded) {
  Dropping model;
  model.eval();
  EXPECT_FALSE(model.member.is_training());
  EXPECT_TRUE(near(model(tensor({1, 2})), {1, 2}));
  model.train();
  model(tensor({1}));
  EXPECT_TRUE(model.member.is_training() && model.apart->is_training());
}

struct Listing : nn::Layer {
  Listing() { layers.push_back(times(2)); }
  Variable forward(const Variable& x) override { return layers[0](x); }
  std::vector<nn::Linear> layers;
};

TEST(Module, RefusesToCallWeightsThatNobodyLooksAfter) {
  Listing model;
  model.parameters();
  EXPECT_ERROR(model(tensor({1})), "Listing calls a Linear", "ModuleList", "freeze()");
  model.layers[0].freeze();
  EXPECT_TRUE(near(model(tensor({1})), {2}));

  nn::Linear captured = times(3);
  nn::Sequential chain(times(1), [&](const Variable& x) { return captured(x); });
  chain.parameters();
  EXPECT_ERROR(chain(tensor({1})), "1: ", "not one of its parts");
  captured.parameters();
  EXPECT_TRUE(near(chain(tensor({1})), {3}));

  nn::Linear probe = times(5);
  chain[0].register_forward_hook([&](const Variable&, const Variable& y) { return probe(y); });
  EXPECT_TRUE(near(chain(tensor({1})), {15}));
}

struct Pointing : nn::Module {
  Pointing() { layers.push_back(times(2)); }
  std::vector<nn::Linear> layers;
  std::unique_ptr<nn::Linear> head = std::make_unique<nn::Linear>(times(3));
};

TEST(Module, FindsWeightsBehindAPointerWithoutBeingALayer) {
  Pointing model;
  model.state_dict();
  EXPECT_ERROR(model.layers[0](tensor({1})), "not one of its parts");
  EXPECT_ERROR((*model.head)(tensor({1})), "not one of its parts");
  model.head->freeze();
  EXPECT_TRUE(near((*model.head)(tensor({1})), {3}));
}

TEST(Module, LeavesTheModeOfASeparateModelAlone) {
  nn::Linear critic = times(2);
  critic.parameters();
  nn::Sequential model(relu, [&](const Variable& x) { return critic(x); });
  model.eval();
  model(tensor({1}));
  EXPECT_TRUE(critic.is_training());
}

struct Running : nn::Module {
  Variable running = add_buffer("running", tensor({0}));
  Variable start = add_parameter("start", tensor({1}));
  Variable state = start;
  std::vector<Variable> heads{add_parameter("a", tensor({1})), add_parameter("b", tensor({2}))};
  Variable active = heads[0];
  Variable late;
  Running() { late = add_buffer("late", tensor({0})); }
};

TEST(Module, RefusesToReBindTheMemberOfABufferOrAParameter) {
  Running model;
  EXPECT_ERROR(model.running = model.running + 5, "'running'", "in_place::copy");
  in_place::copy(model.running, model.running + 5);
  EXPECT_TRUE(near(model.state_dict().at("running"), {5}));
  model.state = model.state * 2;
  model.active = model.heads[1];
  model.active = model.heads[0];
  model.state = model.late;
  EXPECT_ERROR(model.late = model.late + 1, "'late'");
  EXPECT_ERROR(model.start = parameter(tensor({3})), "'start'");
  Variable local = model.running;
  local = local * 2;
  EXPECT_TRUE(near(model.running, {5}));
}

enum class Pointer { member, hook, step, gradient_hook };

struct SelfReferring : nn::Layer {
  explicit SelfReferring(Pointer kind) {
    const auto scale = [this](const Variable& x) { return x * factor; };
    if (kind == Pointer::member) function = scale;
    if (kind == Pointer::hook) inner.register_forward_pre_hook(scale);
    if (kind == Pointer::step) inner.append(scale);
    if (kind == Pointer::gradient_hook) inner.parameters()[0].register_hook(scale);
  }
  Variable forward(const Variable& x) override { return inner(function ? function(x) : x); }

  double factor = 3;
  std::function<Variable(const Variable&)> function;
  nn::Sequential& inner = add_module("inner", nn::Sequential(times(1)));
};

TEST(Module, ThatPointsToItselfIsMadeInPlaceAndNotMoved) {
  for (const Pointer kind :
       {Pointer::member, Pointer::hook, Pointer::step, Pointer::gradient_hook}) {
    EXPECT_ERROR(nn::Sequential(SelfReferring(kind), relu), "[this]", "add_module<SelfReferring>");
    nn::Sequential made;
    made.append<SelfReferring>(kind);
    nn::Sequential moved(std::move(made), relu);
    const nn::ModuleList<SelfReferring> list(1, kind);
    if (kind == Pointer::gradient_hook) continue;
    EXPECT_TRUE(near(moved(tensor({1})), {3}));
    EXPECT_TRUE(near(list[0](tensor({1})), {3}));
  }
}

struct Mlp : nn::Module {
  nn::Linear& up = add_module("up", nn::Linear(2, 3));
  nn::GRU& gru = add_module("gru", nn::GRU(2, 3));
};

struct Deep : nn::Layer {
  nn::ModuleList<Mlp>& blocks = add_module<nn::ModuleList<Mlp>>("blocks", 18);
  Variable forward(const Variable& x) override { return blocks[17].up(x); }
};

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Module, NamesThePathOfALayerInItsErrors) {
  nn::Sequential model(Deep(), relu);
  const Tensor wrong = Tensor::ones({4, 5});
  EXPECT_TRUE(message_of([&] { model(wrong); }).starts_with("0.blocks.17.up: linear: "));
  Deep deep;
  EXPECT_TRUE(message_of([&] { deep.blocks[3].gru(wrong); }).starts_with("blocks.3.gru: GRU: "));
  EXPECT_TRUE(message_of([&] { times(1)(wrong); }).starts_with("linear: "));
}

TEST(StateDict, KeepsTheValuesOfItsTime) {
  nn::Linear model = times(2);
  const nn::StateDict best = model.state_dict();
  optim::Optimizer(model.parameters(), optim::SGD{}, {.lr = 1}).minimize(sum(model(tensor({1}))));
  EXPECT_TRUE(near(model.weight(), {1}));
  model.load_state_dict(best);
  EXPECT_TRUE(near(model.weight(), {2}));
  EXPECT_ERROR(best.at("weight").fill(0), "state dict");
}

struct TiedHead : nn::Module {
  nn::Embedding& table = add_module("table", nn::Embedding(1, 1, {.dtype = DType::f16}));
  nn::Linear& head = add_module("head", nn::Linear(table.weight()));
};

TEST(StateDict, RefusesValuesThatTheModuleCannotHold) {
  TiedHead model;
  const auto load = [&](double table, double head) {
    model.load_state_dict(
        {{"table.weight", tensor({table}, {1, 1})}, {"head.weight", tensor({head}, {1, 1})}});
  };
  load(kNaN, kNaN);
  load(2, 2);
  EXPECT_ERROR(load(1, 9), "'head.weight' is tied to 'table.weight'");
  EXPECT_ERROR(load(1e6, 1e6), "range of f16");
  EXPECT_TRUE(near(model.head.weight(), {2}));
}

TEST(StateDict, LoadsBatchNormWithoutItsCount) {
  nn::Sequential model(nn::BatchNorm(1), relu);
  nn::StateDict values = model.state_dict();
  values.erase("0.num_batches_tracked");
  values["0.running_mean"] = tensor({4});
  EXPECT_TRUE(model.load_state_dict(values).empty());
  EXPECT_TRUE(near(model.state_dict().at("0.running_mean"), {4}));
}

using StateDictFiles = WithFiles;

TEST_F(StateDictFiles, AreKeptInACheckpointBesideTheirModule) {
  nn::Linear model = times(2);
  nn::StateDict best = model.state_dict();
  model.weight().value().fill(3);
  io::Checkpoint checkpoint;
  checkpoint.add("model", model).add("best", best).save(write(""));
  best = model.state_dict();
  checkpoint.load(folder() + "/file");
  EXPECT_TRUE(near(best.at("weight"), {2}));
  EXPECT_TRUE(near(model.weight(), {3}));
}

TEST_F(StateDictFiles, GetAHintIfTheyAreCheckpointsOrHaveAPrefix) {
  nn::Linear model = times(2);
  const std::string path = write("");
  io::Checkpoint().add("net", model).save(path);
  for (const bool strict : {true, false}) {
    const std::string message =
        message_of([&] { model.load_state_dict(io::load_safetensors(path), {.strict = strict}); });
    EXPECT_NE(message.find("io::Checkpoint().add(\"net\", module)"), std::string::npos) << message;
    EXPECT_EQ(message.find("missing"), std::string::npos);
    EXPECT_ERROR(
        model.load_state_dict({{"module.weight", Tensor::ones({1, 1})}}, {.strict = strict}),
        "take 'module.' off");
  }
}

}  // namespace
}  // namespace reel::test
