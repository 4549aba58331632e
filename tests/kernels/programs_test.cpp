#include <reel/kernels/programs.h>

#include "support/layouts.h"
#include "support/methods.h"

namespace reel::test {
namespace {

constexpr auto kScaledGate = [](const Variables& x) {
  return fuse([](auto a, auto b, auto c) { return silu(a) * b + c * a; })(x[0], x[1], x[2]);
};

std::vector<Tensor> program_inputs(const std::vector<Shape>& shapes, DType dtype) {
  Generator generator(3);
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back(generator.randn(shape).to(dtype));
  return inputs;
}

// Large enough to be cut among threads, along each axis in turn.
const std::vector<std::vector<Shape>>& large_program_shapes() {
  static const std::vector<std::vector<Shape>> all{{{70001}, {70001}, {}},
                                                   {{300, 257}, {257}, {300, 1}},
                                                   {{3, 30011}, {30011}, {3, 1}},
                                                   {{20011, 3}, {3}, {20011, 1}},
                                                   {{2, 9, 61, 64}, {61, 64}, {9, 1, 1}},
                                                   {{5, 1, 301}, {47, 1}, {5, 47, 301}}};
  return all;
}

TEST(Programs, MethodsAgree) {
  std::vector<MethodCase> cases;
  for (const Shape& shape : {Shape{}, Shape{19}, Shape{3, 7, 131}}) {
    for (const DType dtype : kFloatDTypes) {
      cases.push_back({to_string(dtype) + to_string(shape), [=] {
                         return with_gradients_of(kScaledGate,
                                                  program_inputs({shape, shape, shape}, dtype));
                       }});
    }
  }
  expect_methods_agree<detail::ProgramMethod>(cases);
}

TEST(Programs, SumLargeBroadcastsAsSingleOpsDoInF64) {
  const auto in_f64 = [](const Variables& x) {
    const Variable a = cast(x[0], DType::f64);
    return cast(silu(a) * cast(x[1], DType::f64) + cast(x[2], DType::f64) * a, DType::f32);
  };
  for (const std::vector<Shape>& shapes : large_program_shapes()) {
    std::vector<Tensor> inputs = program_inputs(shapes, DType::f32);
    const Variables expected = with_gradients_of(in_f64, inputs);
    for (int transposed = 0; transposed < 2; ++transposed) {
      const Variables actual = with_gradients_of(kScaledGate, inputs);
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_TRUE(agree(actual[i], expected[i])) << shapes[0] << ", result " << i;
      inputs[0] = inputs[0].transpose(0, -1).clone().transpose(0, -1);
    }
  }
}

TEST(Programs, GiveTheSameBitsOnAnyThreadCount) {
  SKIP_ON_A_GPU();
  for (const std::vector<Shape>& shapes : large_program_shapes()) {
    const std::vector<Tensor> inputs = program_inputs(shapes, DType::f32);
    expect_same_on_any_thread_count([&] { return with_gradients_of(kScaledGate, inputs); });
  }
}

TEST(Programs, SumManyHalvesWithoutLosingAny) {
  const Variable scale = param({1}, DType::bf16);
  sum(fuse(std::multiplies())(Tensor::ones({4096, 3}, DType::bf16), scale)).backward();
  EXPECT_TRUE(near(scale.grad(), {12288}, 0));
}

TEST(Programs, KeepTheOrderOfAxesInMemory) {
  std::vector<Tensor> inputs = program_inputs({{2, 3, 4, 5}, {3, 1, 1}, {}}, DType::f32);
  inputs[0] = inputs[0].to(MemoryFormat::channels_last);
  const Variables all = with_gradients_of(kScaledGate, inputs);
  EXPECT_TRUE(all[0].value().is_contiguous(MemoryFormat::channels_last));
  EXPECT_TRUE(all[1].value().is_contiguous(MemoryFormat::channels_last));
}

TEST(Programs, NeedNoTemporaryOfFullSize) {
  const Tensor x = Tensor::ones({1024, 512});
  const auto bytes = static_cast<double>(x.numel() * sizeof(float));
  const auto chain = fuse([](auto y, auto w) {
    for (int link = 0; link < 6; ++link) y = tanh(y * w);
    return y;
  });
  for (const Shape& shape : {Shape{}, Shape{512}, Shape{1024, 1}}) {
    const Variable w = parameter(Tensor::ones(shape));
    Variable y;
    EXPECT_LT(bytes_needed_by([&] { y = chain(x, w); }), 1.2 * bytes) << shape;
    EXPECT_LT(bytes_needed_by([&] { backward({y}, {x}); }), 0.35 * bytes) << shape;
  }
}

// Every value is live until the end, so it has the most registers and arrays.
TEST(Programs, RunAtTheirLimit) {
  constexpr int kInputs = 85;
  Variables inputs;
  for (int i = 0; i < kInputs; ++i) inputs.push_back(param({0.01 * i, -0.02 * i, 1, 2, 3}));
  const auto total = [](const auto& list) {
    std::vector terms(list.begin(), list.end());
    for (auto& term : terms) term = sin(term);
    auto all = terms.back();
    for (int i = kInputs - 1; i-- > 0;) all = all + terms[i];
    return all;
  };
  const Variable y = fuse(total)(inputs);
  EXPECT_TRUE(same_bits(y, total(inputs)));
  sum(y).backward();
  for (const Variable& input : inputs) EXPECT_TRUE(near(input.grad(), values_of(cos(input))));
}

}  // namespace
}  // namespace reel::test
