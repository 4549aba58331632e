// Users' rules on whole tensors, good and bad.

#include "support/rule_list.h"

namespace reel::test {
namespace {

using namespace optim;
using Slots = std::span<Variable>;

struct Scripted {
  std::function<void(Variable& p, const Variable& g, Slots slots)> body;
  std::vector<Slot> listed = {{"a", {2, 2}, 1}, {"b", {2, 2}, 2}};

  static constexpr const char* name = "Scripted";
  std::vector<Slot> slots(const Shape& /*shape*/) const { return listed; }
  void update(Variable& p, const Variable& g, Slots slots, const Step& /*step*/) const {
    body(p, g, slots);
  }
};

Variable square_weight(const std::string& name = "w", DType dtype = DType::f32) {
  return parameter(iota({2, 2}, dtype), name);
}

// It first does what a good rule does, in place, and then goes wrong on the second parameter.
void expect_no_change(const std::function<void(Variable& p, Slots slots)>& fault,
                      const std::string& complaint) {
  int calls = 0;
  const Scripted rule{[&](Variable& p, const Variable& g, Slots slots) {
    p -= g;
    slots[0] += g;
    if (++calls == 2) fault(p, slots);
  }};
  const Variables params{square_weight("v"), square_weight("w"), square_weight("plain")};
  Optimizer optimizer({params[0], params[1]}, rule);
  optimizer.add_group({params[2]}, SGD{}, {.lr = 1});
  const auto step = [&] { optimizer.minimize(sum(params[0] + params[1] + params[2])); };
  EXPECT_ERROR(step(), complaint);
  EXPECT_EQ(optimizer.applied_steps(), 0);
  step();
  for (const Variable& p : params) EXPECT_TRUE(near(p, {-1, 0, 1, 2}, 0));
  for (const int i : {0, 1}) EXPECT_TRUE(near(optimizer.slot(params[i], "a"), Values(4, 2), 0));
}

TEST(TensorRule, ThatGoesWrongChangesNothing) {
  expect_no_change([](Variable&, Slots) { throw Error("its own"); }, "its own");
  expect_no_change([](Variable& p, Slots) { p = flatten(p); }, "values of");
  expect_no_change([](Variable& p, Slots) { p = cast(p, DType::f64); }, "f64");
  expect_no_change([](Variable& p, Slots) { p = {}; }, "undefined");
  expect_no_change([](Variable&, Slots slots) { slots[1] = sum(slots[1]); }, "slot 1");
  expect_no_change([](Variable& p, Slots) { p *= kNaN; }, "nothing was changed");
  expect_no_change([](Variable&, Slots slots) { slots[1] *= kInf; }, "nothing was changed");
}

TEST(TensorRule, ThatOverflowsAHalfChangesNothing) {
  const Variable w = square_weight("w", DType::f16);
  double factor = 1;
  Optimizer optimizer({w}, Scripted{[&](Variable& p, const Variable& /*g*/, Slots slots) {
                        p *= factor;
                        slots[0] += 1;
                      }});
  optimizer.minimize(sum(w));
  factor = 30000;
  EXPECT_ERROR(optimizer.minimize(sum(w)), "'w'", "nothing was changed");
  EXPECT_TRUE(near(w, {0, 1, 2, 3}, 0));
  EXPECT_TRUE(near(optimizer.slot(w, "a"), Values(4, 2), 0));
}

TEST(TensorRule, MayLeaveViewsAndAliasesInItsSlots) {
  const Tensor outside = iota({2, 2});
  Variable w = square_weight();
  int calls = 0;
  Optimizer optimizer({w}, Scripted{[&](Variable& p, const Variable& g, Slots slots) {
                        if (++calls == 1) {
                          slots[0] = slots[1] = g;
                          p = outside;
                        } else if (calls == 2) {
                          slots[0] += 1;
                          p = transpose(p + slots[1], 0, 1);
                          slots[1] = outside;
                        } else {
                          slots[0] = transpose(slots[0] * 2, 0, 1);
                        }
                      }});
  w.set_grad(tensor({10, 20, 30, 40}, {2, 2}));
  for (int step = 0; step < 2; ++step) optimizer.step();
  EXPECT_TRUE(near(outside, {0, 1, 2, 3}, 0));
  outside.fill(9);
  optimizer.step();
  EXPECT_TRUE(near(w, {10, 32, 21, 43}, 0));
  EXPECT_TRUE(near(w.grad(), {10, 20, 30, 40}, 0));
  EXPECT_TRUE(near(optimizer.slot(w, "a"), {22, 62, 42, 82}, 0));
  EXPECT_TRUE(near(optimizer.slot(w, "b"), {0, 1, 2, 3}, 0));
}

TEST(TensorRule, CannotWriteToTheStoredGradient) {
  const Variable w = square_weight();
  Optimizer optimizer({w}, Scripted{[](Variable& /*p*/, const Variable& g, Slots) { g *= 0; }});
  sum(w * 2).backward();
  optimizer.step();
  EXPECT_TRUE(near(w.grad(), Values(4, 2), 0));
}

TEST(TensorRule, HasItsSlotsChecked) {
  for (const char* name : {"", "a", "a.b", "master", "totals", "updates"})
    EXPECT_ERROR(Optimizer({square_weight()}, Scripted{{}, {{"a", {}}, {name, {}}}}), "slot named");
  EXPECT_ERROR(Optimizer({square_weight()}, Scripted{{}, {{"a", {}, kNaN}}}), "'a'", "finite");
  EXPECT_ERROR(Optimizer({square_weight()}, Scripted{{}, {{"a", {-1}}}}), "-1");
  EXPECT_ERROR(Optimizer({square_weight()}, UsersTensorRule{}, {.sparse = SparseUpdate::catch_up}),
               "closed form");
}

TEST(TensorRule, IsNeitherRecordedNorUnderAutocast) {
  const Variable w = parameter(Tensor::full({2, 2}, 1 + 0x1p-10));
  Optimizer optimizer({w}, Scripted{[](Variable& p, const Variable& g, Slots) {
                        EXPECT_FALSE(is_recording());
                        p = matmul(p, g);
                      }});
  const Autocast autocast(DType::bf16);
  optimizer.minimize(sum(w));
  EXPECT_TRUE(near(w, Values(4, 2 + 0x1p-9), 0));
}

TEST(TensorRule, TakesItsSlotsAlongWhenTheModelIsConverted) {
  for (const char* name : {"TensorRuleByUser", "RowwiseAdagrad", "Adam8bit"}) {
    const auto trained = [&](const std::vector<DType>& dtypes) {
      seed(1);
      nn::Linear model(3, 2);
      Optimizer optimizer = rule_named(name).make(model.parameters(), {.lr = 0.1});
      double slope = 1;
      for (const DType dtype : dtypes) {
        model.to(dtype);
        optimizer.minimize(sum(model(Tensor::full({1, 3}, slope /= 2, dtype))));
      }
      return values_of(model.weight());
    };
    EXPECT_TRUE(near(tensor(trained({DType::f32, DType::f64, DType::bf16, DType::f32})),
                     trained(std::vector(4, DType::f32)), 0, 0.01))
        << name;
  }
}

}  // namespace
}  // namespace reel::test
