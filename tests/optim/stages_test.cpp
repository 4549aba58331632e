#include "support/rules.h"

namespace reel::test {
namespace {

using namespace optim;

TEST(Clip, SeesTheSumOfAccumulatedBatches) {
  const Variable p = param({1, 1});
  backward({p}, {tensor({2, 0})});
  backward({p}, {tensor({0, 2})});
  Optimizer({p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{1}}).step();
  EXPECT_TRUE(near(p, {0.9292893, 0.9292893}));
}

TEST(Clip, LeavesOutDecayAndExemptParameters) {
  const Variable clipped = with_gradient({3, 4});
  Variable exempt = with_gradient({12}, DType::f64);
  exempt.attributes().need_clip = false;
  Optimizer optimizer({clipped, exempt}, SGD{},
                      {.lr = 0.1, .clip = ClipByGlobalNorm{1}, .regularizer = L2Decay{2}});
  EXPECT_EQ(optimizer.step().grad_norm, 5);
  EXPECT_TRUE(near(clipped, {0.74, 0.72}));
  EXPECT_TRUE(near(exempt, {-0.4}));
}

TEST(Clip, NormsNeitherOverflowNorUnderflow) {
  for_each_instruction_set([] {
    for (const auto& [size, dtype] : {std::pair{1e20, DType::f32},
                                      {3e38, DType::f32},
                                      {1e200, DType::f64},
                                      {1.7e308, DType::f64}}) {
      const Variable p = with_gradient(Values(100, size), dtype);
      Optimizer({p}, SGD{}, {.lr = 0.1, .clip = ClipByGlobalNorm{1}}).step();
      EXPECT_TRUE(near(p, Values(100, 0.99))) << size;
    }
    for (const auto& [size, dtype] : {std::pair{1e-30, DType::f32},
                                      {0x1p-140, DType::f32},
                                      {1e-200, DType::f64},
                                      {0.0, DType::f32}}) {
      Optimizer optimizer({with_gradient(Values(100, size), dtype)}, SGD{},
                          {.clip = ClipByGlobalNorm{1}});
      EXPECT_NEAR(optimizer.step().grad_norm.value(), 10 * size, 1e-5 * size);
    }
  });
}

TEST(Clip, ByValueAndByNormTreatEachGradientAlone) {
  const auto step = [](const Clip& clip) {
    Variables params{with_gradient({3, -4}), with_gradient({0.5}), with_gradient({9})};
    params[2].attributes().need_clip = false;
    Optimizer(params, SGD{}, {.lr = 1, .clip = clip}).step();
    return 1 - concat(params, 0);
  };
  EXPECT_TRUE(near(step(ClipByValue{-1, 2}), {2, -1, 0.5, 9}));
  EXPECT_TRUE(near(step(ClipByNorm{1}), {0.6, -0.8, 0.5, 9}));
}

TEST(Regularizer, AParametersOwnReplacesTheOptimizers) {
  Variables params;
  for (int i = 0; i < 4; ++i) {
    params.push_back(param({-2, 0, 2}));
    params.back().set_grad(tensor({1, 1, 9}));
  }
  set_regularizer(params[0], L1Decay{0.5});
  set_regularizer(params[1], L2Decay{0});
  set_regularizer(params[2], CustomRegularizer{[](const Variable& p, const Variable& g) {
                    g += p * p;
                    return g;
                  }});
  set_regularizer(params[3], L1Decay{0.5});
  set_regularizer(params[3], {});
  Optimizer(params, SGD{}, {.lr = 1, .clip = ClipByValue{-2, 2}, .regularizer = L2Decay{1}}).step();
  EXPECT_TRUE(near(concat(params, 0), {-2.5, -1, -0.5, -3, -1, 0, -7, -1, -4, -1, -1, -2}));
  EXPECT_TRUE(near(params[2].grad(), {1, 1, 9}));
}

TEST(Regularizer, OneThatFailsChangesNothing) {
  const Variable good = with_gradient({1});
  Variable bad = with_gradient({1});
  bad.attributes().name = "bad";
  Optimizer optimizer({good, bad}, Adam{}, {.lr = 0.1});
  const auto step_with = [&](const std::function<Variable()>& result) {
    set_regularizer(bad,
                    CustomRegularizer{[&](const Variable&, const Variable&) { return result(); }});
    optimizer.step();
  };
  EXPECT_ERROR(step_with([]() -> Variable { throw Error("mine"); }), "mine");
  EXPECT_ERROR(step_with([] { return Variable(); }), "'bad'", "undefined");
  EXPECT_ERROR(step_with([] { return tensor({1, 2}); }), "'bad'", "[1]", "[2]");
  EXPECT_ERROR(step_with([&] { return tensor({optimizer.step().lr}); }), "its own regularizer");
  step_with([] { return tensor({1}); });
  EXPECT_TRUE(near(concat({good, bad}, 0), {0.9, 0.9}));
}

TEST(Clip, NamedGroupsHaveTheirOwnGlobalNorm) {
  const Variables p{with_gradient({3}), with_gradient({5}), with_gradient({4}), with_gradient({12}),
                    with_gradient({7})};
  Optimizer optimizer({p[0], p[1]}, SGD{}, {.lr = 1, .clip = ClipByGlobalNorm{1}});
  optimizer.add_group({p[2], p[3]}, optimizer.options());
  optimizer.add_group({p[4]}, {.lr = 1});
  set_clip(p[1], ClipByGlobalNorm{6.5, "head"});
  set_clip(p[3], clip_of(p[1]));
  optimizer.step();
  EXPECT_TRUE(near(1 - concat(p, 0), {0.6, 2.5, 0.8, 6, 7}));

  EXPECT_ERROR(optimizer.add_group({}, {.clip = ClipByGlobalNorm{5}}), "to 5", "to 1");
  set_clip(p[3], ClipByGlobalNorm{2, "head"});
  EXPECT_ERROR(optimizer.step(), "one global norm", "6.5", "2", "different groups");
  EXPECT_EQ(optimizer.applied_steps(), 1);
}

TEST(Clip, AUsersOwnComesBeforeTheDecayAndHeedsNeedClip) {
  Variables p{with_gradient({4}), with_gradient({4}), with_gradient({4}, DType::f16)};
  p[1].attributes().need_clip = false;
  const CustomClip by_weight{[](const Variable& w, const Variable& g) {
    g *= norm(w) / norm(g);
    return g;
  }};
  Optimizer(p, SGD{}, {.lr = 0.125, .clip = by_weight, .regularizer = L2Decay{2}}).step();
  EXPECT_TRUE(near(concat({p[0], p[1], cast(p[2], DType::f32)}, 0), {0.625, 0.25, 0.625}));
  EXPECT_TRUE(near(p[0].grad(), {4}, 0));
  EXPECT_ERROR(set_clip(p[0], CustomClip{}), "CustomClip", "empty");
}

TEST(Regularizer, ANaNThatItMakesIsSkippedLikeAnyOther) {
  const Variable p = with_gradient({-1});
  const CustomRegularizer root{[](const Variable&, const Variable& g) { return sqrt(g); }};
  Optimizer optimizer({p}, SGD{}, {.regularizer = root, .on_non_finite = OnNonFinite::skip});
  EXPECT_FALSE(optimizer.step().applied);
  EXPECT_TRUE(near(p, {1}, 0));
}

TEST(Clip, AUsersOwnMayRemoveItself) {
  const Variable p = with_gradient({4});
  set_clip(p, CustomClip{[factor = Values{0.25}](const Variable& w, const Variable& g) {
             set_clip(w, {});
             return g * factor[0];
           }});
  Optimizer optimizer({p}, SGD{}, {.lr = 0.1});
  optimizer.step();
  optimizer.step();
  EXPECT_TRUE(near(p, {0.5}));
}

TEST(ClipGradients, ChangesStoredGradientsInPlace) {
  Variables p{with_gradient({3}), parameter(Tensor::ones({2, 1})), with_gradient({12}, DType::bf16),
              with_gradient({9}), param({1})};
  p[1].set_grad(column_rows(2, {1, 1}, {1, 3}));
  p[3].attributes().need_clip = false;
  const void* memory = p[0].grad().value().raw_data();
  EXPECT_EQ(clip_gradients(p, ClipByGlobalNorm{6.5}), 13);
  EXPECT_TRUE(near(p[0].grad(), {1.5}));
  EXPECT_EQ(p[0].grad().value().raw_data(), memory);
  EXPECT_TRUE(has_rows(p[1].grad(), {1}, {2}));
  EXPECT_TRUE(same_bits(p[2].grad(), tensor({6}, DType::bf16)));
  EXPECT_TRUE(near(p[3].grad(), {9}));

  EXPECT_FALSE(clip_gradients({p[1]}, ClipByValue{0.5, 1}));
  EXPECT_TRUE(near(p[1].grad(), {0.5, 1}));
}

TEST(ClipGradients, LeavesSharedMemoryAlone) {
  const Tensor shared = tensor({3, 4});
  Variables p{param({1, 1}), param({1, 1})};
  for (Variable& each : p) each.set_grad(shared);
  clip_gradients({p[0], p[1], p[0]}, ClipByNorm{1});
  EXPECT_TRUE(near(concat({p[0].grad(), p[1].grad(), shared}, 0), {0.6, 0.8, 0.6, 0.8, 3, 4}));
}

TEST(ClipGradients, ChangesNothingIfItFails) {
  Variables p{with_gradient({3}), with_gradient({kNaN})};
  EXPECT_ERROR(clip_gradients(p, ClipByNorm{1}), "clip_gradients", "NaN", "nothing was changed");
  set_clip(p[1], CustomClip{[](const Variable&, const Variable&) { return Variable(); }});
  EXPECT_ERROR(clip_gradients(p, ClipByValue{0, 1}), "the clip of", "undefined");
  EXPECT_TRUE(near(p[0].grad(), {3}, 0));
}

TEST(RegularizeGradients, AddsTheDecayAndCarriesItsTag) {
  Variables p{param({-2, 0, 2}), parameter(Tensor::ones({2, 1})), with_gradient({1})};
  p[0].set_grad(tensor({1, 1, 1}));
  p[1].set_grad(column_rows(2, {0}, {1}));
  set_regularizer(p[2], L2Decay{3});
  const Trace trace;
  regularize_gradients(p, L1Decay{0.5}, SparseUpdate::lazy);
  EXPECT_FALSE(trace.records().empty());
  EXPECT_EQ(trace.with_tag("regularization").size(), trace.records().size());
  EXPECT_EQ(trace.with_role(OpRole::optimize).size(), trace.records().size());
  EXPECT_TRUE(near(concat({p[0].grad(), p[2].grad()}, 0), {0.5, 1, 1.5, 4}));
  EXPECT_TRUE(has_rows(p[1].grad(), {0}, {1.5}));
  regularize_gradients({p[1]}, L2Decay{2});
  EXPECT_TRUE(near(p[1].grad(), {3.5, 2}));
}

}  // namespace
}  // namespace reel::test
