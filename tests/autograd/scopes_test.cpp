#include <memory>
#include <optional>

#include "support/support.h"

namespace reel::test {
namespace {

// `t.slice(0, 0, 1) = row;` and `head.weight() = table.weight();` would re-bind a temporary.
static_assert(!std::is_assignable_v<Tensor, Tensor> && !std::is_assignable_v<Tensor, Tensor&>);
static_assert(!std::is_assignable_v<Variable, Variable> && !std::is_assignable_v<Variable, Tensor>);
static_assert(!std::is_assignable_v<Variable, const Variable&>);
static_assert(std::is_assignable_v<Tensor&, Tensor> && std::is_assignable_v<Variable&, Tensor>);

TEST(ScopeObjects, WithoutANameAreRefused) {
  EXPECT_ERROR(NoGrad(), "NoGrad", "no name", "auto scope = NoGrad(");
  EXPECT_ERROR(EnableGrad(), "EnableGrad", "no name");
  EXPECT_ERROR(RoleScope(OpRole::loss), "RoleScope", "no name");
  EXPECT_ERROR(Autocast(DType::f16), "Autocast", "no name");
  EXPECT_ERROR(TagScope("encoder"), "TagScope", "no name");
  EXPECT_ERROR(DetectAnomalies(), "DetectAnomalies", "no name");
  EXPECT_ERROR(Trace(), "Trace", "no name");
  EXPECT_TRUE(is_recording());
}

TEST(ScopeObjects, MayBeKeptInAnyWay) {
  {
    const auto scope = NoGrad();
    EXPECT_FALSE(is_recording());
  }
  std::optional<NoGrad> optional;
  optional.emplace();
  EXPECT_FALSE(is_recording());
  optional.reset();
  auto pointer = std::make_unique<Autocast>(DType::f16);
  EXPECT_EQ(autocast_dtype(), DType::f16);
  pointer.reset();
  EXPECT_TRUE(is_recording());
}

TEST(Variable, HasOneSwitchForWhetherAParameterLearns) {
  nn::Linear layer(1, 1, {.bias = false});
  Variable w = layer.weight();
  optim::Optimizer optimizer({w}, optim::SGD{}, {.lr = 1});
  using Switch = std::function<void(bool)>;
  const std::vector<Switch> switches{[&](bool learns) { layer.freeze(!learns); },
                                     [&](bool learns) { w.set_stop_gradient(!learns); },
                                     [&](bool learns) { w.attributes().trainable = learns; }};
  for (const Switch& stop : switches) {
    for (const Switch& start : switches) {
      w.value().fill(3);
      stop(false);
      EXPECT_TRUE(w.stop_gradient() && !w.attributes().trainable);
      start(true);
      optimizer.minimize(sum(layer(tensor({2}))));
      EXPECT_TRUE(near(w, {1}));
    }
  }
}

}  // namespace
}  // namespace reel::test
