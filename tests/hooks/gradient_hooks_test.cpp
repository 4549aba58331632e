#include "support/support.h"

namespace reel::test {
namespace {

TEST(GradientHooks, ClipAndScaleOnTheWayBack) {
  const Variable x = param({1, 1, 1});
  Variable y = x * 10;
  y.register_hook(hooks::error_clip(-1, 2));
  y.register_hook(hooks::scale(-0.5));
  backward({y}, {tensor({-5, 0.5, 5})});
  EXPECT_TRUE(near(x.grad(), {5, -2.5, -10}));
}

TEST(GradientHooks, RefuseBadOptionsAtOnce) {
  EXPECT_ERROR(hooks::error_clip(1, -1), "error_clip", "1 and -1");
  EXPECT_ERROR(hooks::scale(kNaN), "scale", "nan");
}

TEST(GradientHooks, TakeSparseGradientsOfEveryFloatDtype) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Variable grad = column_rows(3, {2, 0, 2}, {3, -kInf, 4}, dtype);
    EXPECT_TRUE(has_rows(hooks::reverse(2)(grad), {0, 2}, {kInf, -14}));
    EXPECT_TRUE(has_rows(hooks::error_clip(-1, 5)(grad), {0, 2}, {-1, 5}));
    EXPECT_TRUE(has_rows(hooks::zero_non_finite()(grad), {0, 2}, {0, 7}));
    EXPECT_TRUE(same_bits(hooks::error_clip(1, 5)(grad), tensor({1, 1, 5}, {3, 1}, dtype)));
    EXPECT_ERROR(hooks::require_finite("rows")(grad), "rows", "an infinity");
  }
}

TEST(GradientHooks, TheGuardStopsOrMendsOnlyWhatIsNotFinite) {
  Variable x = param({1, 1, 1});
  HookHandle guard = x.register_hook(hooks::require_finite("x's gradient"));
  backward({x}, {tensor({3e38, -3e38, 0})});
  EXPECT_ERROR(backward({x}, {tensor({1, kNaN, 1})}), "x's gradient", "NaN");
  guard.remove();
  x.register_hook(hooks::zero_non_finite());
  backward({x}, {tensor({kInf, kNaN, 1})});
  EXPECT_TRUE(near(x.grad(), {3e38, -3e38, 1}));
}

TEST(Statistics, SummarizeTheLastGradientAndAllOfThem) {
  Variable x = parameter(Tensor::ones({4, 1}));
  hooks::Statistics statistics;
  x.register_hook(statistics);
  backward({x}, {tensor({-3, 0, kNaN, 4}, {4, 1})});
  EXPECT_EQ(to_string(statistics.last()),
            "calls 1, elements 4, zeros 1, non-finite 1, min -3, max 4, mean 0.3333, norm 5");
  backward({x}, {column_rows(4, {1, 1}, {5, 7})});
  EXPECT_EQ(to_string(statistics.last()),
            "calls 1, elements 4, zeros 3, non-finite 0, min 0, max 12, mean 3, norm 12");
  EXPECT_EQ(to_string(statistics.total()),
            "calls 2, elements 8, zeros 4, non-finite 1, min -3, max 12, mean 1.857, norm 13");
  statistics.reset();
  EXPECT_EQ(to_string(statistics.total()),
            "calls 0, elements 0, zeros 0, non-finite 0, min 0, max 0, mean 0, norm 0");
}

TEST(ForwardHooks, RunInOrderAroundEachCallUntilRemoved) {
  nn::Sequential model{nn::ReLU()};
  Variable captured;
  HookHandle shift = model[0].register_forward_pre_hook([](const Variable& x) { return x + 1; });
  model[0].register_forward_pre_hook([](const Variable& x) { return x * 2; });
  model[0].register_forward_hook(hooks::capture_output(captured));
  model[0].register_forward_hook(
      [](const Variable& input, const Variable& output) { return input + 10 * output; });
  nn::Sequential moved = std::move(model);
  EXPECT_TRUE(near(moved(tensor({-3, 1})), {-4, 44}));
  EXPECT_TRUE(near(captured, {0, 4}));
  EXPECT_TRUE(shift.remove());
  EXPECT_TRUE(near(moved(tensor({-3, 1})), {-6, 22}));
  EXPECT_ERROR(moved[1], "no step 1");
  EXPECT_ERROR(moved.register_forward_hook(ForwardHook()), "empty");
}

TEST(ForwardHooks, ReachALayersOutputAndItsGradientWithoutPilingUp) {
  nn::Sequential identity;
  const hooks::Statistics outputs;
  identity.register_forward_hook(hooks::on_output(outputs));
  identity.register_forward_hook(hooks::on_output_gradient(hooks::scale(10)));
  const Variable x = param({2});
  const Variable y = x * 1;
  (identity(x) + identity(x) + identity(y) + y + identity(tensor({7}))).backward();
  EXPECT_TRUE(near(x.grad(), {31}));
  EXPECT_EQ(outputs.total().calls, 4);
  EXPECT_EQ(outputs.total().max, 7);
}

}  // namespace
}  // namespace reel::test
