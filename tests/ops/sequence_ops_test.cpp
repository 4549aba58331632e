// Rotary embeddings, and attention with grouped key heads.

#include <cmath>

#include "support/methods.h"

namespace reel::test {
namespace {

// A pair (1, 0) turns into the cosine and the sine of its angle.
TEST(RotaryEmbedding, IsAccurateAtFarPositions) {
  constexpr int64_t kFar = 100'000'007;
  const Variable turned = rotary_embedding(tensor({1, 1, 0, 0}, {1, 4}), {.offset = kFar});
  const double slow = kFar / 100.0;
  EXPECT_TRUE(
      near(turned, {std::cos(kFar), std::cos(slow), std::sin(kFar), std::sin(slow)}, 0, 1e-7));
}

TEST(RotaryEmbedding, GivesProductsThatDependOnlyOnDistance) {
  const Tensor q = Generator(1).randn({3, 8});
  const Tensor k = Generator(2).randn({3, 8});
  for (const bool interleaved : {false, true}) {
    const auto scores = [&](const RotaryOptions& options) {
      return linear(rotary_embedding(q, options), rotary_embedding(k, options));
    };
    const Values at_the_start = values_of(scores({.interleaved = interleaved}));
    const RotaryOptions moved{
        .offset = 1 << 20, .positions = tensor({0.5, 1.5, 2.5}), .interleaved = interleaved};
    EXPECT_TRUE(near(scores(moved), at_the_start, 0, 1e-5));
  }
}

TEST(RotaryEmbedding, KeepsTheLayoutAndDtypeOfItsInput) {
  const Autocast mixed;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Tensor packed = Generator(1).randn({2, 5, 3, 12}, dtype).slice(3, 4, 10);
    const Variable turned = rotary_embedding(packed.transpose(1, 2));
    EXPECT_EQ(turned.dtype(), dtype);
    EXPECT_TRUE(turned.value().transpose(1, 2).is_contiguous());
    EXPECT_TRUE(same_bits(turned, rotary_embedding(packed.transpose(1, 2).clone())));
    EXPECT_TRUE(same_bits(transpose(turned, 1, 2), rotary_embedding(packed, {.axis = 1})));
  }
}

TEST(RotaryEmbedding, HasTheSameBitsOnAnyThreadCount) {
  const Tensor x = Generator(1).randn({3, 67, 5, 70});
  expect_same_on_any_thread_count([&] {
    return Variables{rotary_embedding(x, {.axis = 1}), rotary_embedding(x, {.interleaved = true})};
  });
}

TEST(RotaryEmbedding, RefusesWhatDoesNotFit) {
  const Tensor x = Tensor::ones({2, 3, 4});
  EXPECT_ERROR(rotary_embedding(Tensor::ones({4})), "rotary_embedding", "[..., length, D]");
  EXPECT_ERROR(rotary_embedding(Tensor::ones({2, 3})), "width is 3", "even");
  EXPECT_ERROR(rotary_embedding(x, {.width = 6}), "width is 6");
  EXPECT_ERROR(rotary_embedding(x, {.axis = -1}), "axis is -1");
  EXPECT_ERROR(rotary_embedding(x, {.base = 0}), "base is 0");
  EXPECT_ERROR(rotary_embedding(x, {.positions = ids({1})}), "positions are i64 [1]");
  EXPECT_ERROR(rotary_embedding(x, {.positions = Tensor::ones({2, 2}), .axis = 0}), "positions");
  EXPECT_ERROR(rotary_embedding(x, {.frequencies = Tensor::ones({4})}), "floats [2]");
}

// The result and the gradients of q, k and v, with keys as they are or repeated for each of q's
// heads.
Variables grouped_results(const Variables& given, const AttentionOptions& options, bool repeats) {
  Variables leaves;
  for (const Variable& x : given) leaves.emplace_back(x.value()).set_stop_gradient(false);
  const auto heads = [&](const Variable& x) {
    const int64_t all = leaves[0].shape()[-3];
    Ids owners;
    for (int64_t head = 0; head < all; ++head) owners.push_back(head * x.shape()[-3] / all);
    return repeats ? index_select(x, -3, ids(owners)) : x;
  };
  seed(5);
  const Variable y = attention(leaves[0], heads(leaves[1]), heads(leaves[2]), options);
  Variables all = grad({y}, leaves, {.seeds = {Generator(9).randn(y.shape(), y.dtype())}});
  all.push_back(y.detach());
  return all;
}

void expect_as_with_repeated_keys(const Variables& given, const AttentionOptions& options) {
  const Variables actual = grouped_results(given, options, false);
  const Variables expected = grouped_results(given, options, true);
  const double tolerance = given[0].dtype() == DType::f32 ? 1e-5 : 0x1p-5;
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].shape(), expected[i].shape());
    EXPECT_TRUE(near(actual[i], values_of(expected[i]), tolerance, tolerance)) << i;
  }
}

Variables grouped_heads(int64_t queries, int64_t key_heads, DType dtype) {
  Generator generator(1);
  return {generator.randn({2, queries, 4, 8}, dtype).transpose(1, 2),
          generator.randn({2, 8, key_heads, 8}, dtype).transpose(1, 2),
          generator.randn({1, key_heads, 8, 8}, dtype)};
}

TEST(GroupedAttention, IsAttentionToRepeatedKeys) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const int64_t queries : {1, 3, 16}) {
      SCOPED_TRACE(to_string(dtype) + ", queries: " + std::to_string(queries));
      const Variables given = grouped_heads(queries, 2, dtype);
      const auto mask = [](const Shape& shape) { return Generator(2).rand(shape) > 0.3; };
      expect_as_with_repeated_keys(given, {.mask = mask({2, 1, 1, 8}), .dropout = 0.25});
      expect_as_with_repeated_keys(given, {.mask = mask({4, queries, 8})});
      expect_as_with_repeated_keys(given,
                                   {.causal = true, .mask = mask({queries, 8}), .query_offset = 0});
      expect_as_with_repeated_keys(grouped_heads(queries, 1, dtype), {});
    }
  }
}

TEST(GroupedAttention, TakesCudnnExceptWhileGenerating) {
  for (const int64_t queries : {8, 16}) {
    const detail::MethodLog log;
    grouped_results(grouped_heads(queries, 2, DType::bf16), {}, false);
    EXPECT_EQ(has_run(log, "cuDNN"), queries == 16 && has_cudnn());
  }
}

TEST(GroupedAttention, HasTheSameDropoutInARecordedPass) {
  const Variables given = grouped_heads(3, 2, DType::f32);
  const Variable k = parameter(given[1].value());
  const Variable loss = sum(attention(given[0], k, given[2], {.dropout = 0.5}));
  const Variable recorded = grad({loss}, {k}, {.create_graph = true})[0];
  EXPECT_TRUE(near(recorded, values_of(grad(loss, k)), 1e-5, 1e-5));
}

TEST(GroupedAttention, RefusesHeadsThatDoNotDivide) {
  const auto heads = [](int64_t count) { return Tensor::ones({count, 1, 2}); };
  EXPECT_ERROR(attention(heads(4), heads(3), heads(3)), "4 query heads and 3 key heads", "divide");
  EXPECT_ERROR(attention(heads(2), heads(4), heads(4)), "2 query heads and 4 key heads");
  EXPECT_ERROR(attention(heads(2), heads(0), heads(0)), "0 key heads");
  EXPECT_ERROR(attention(heads(6), heads(2), heads(3)), "attention");
  EXPECT_ERROR(attention(heads(4), heads(2), heads(2), {.mask = Tensor::ones({2, 1, 1})}), "mask");
}

}  // namespace
}  // namespace reel::test
