// What is masked counts for nothing, in results and in two derivatives, whatever it holds.

#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

using std::numbers::ln2;

Tensor flags(const Values& values, const Shape& shape) {
  return tensor(values, shape, DType::boolean);
}

// The sum of the results, its gradients by both ways, and the gradients of their squares.
Variables with_derivatives(const DifferentiableFunction& function, const std::vector<Tensor>& at) {
  Variables inputs;
  for (const Tensor& each : at) inputs.push_back(parameter(each));
  const Variable total = sum(function(inputs));
  Variables all = grad({total}, inputs, {.retain_graph = true});
  Variable squares = total * total;
  for (const Variable& slope : grad({total}, inputs, {.create_graph = true})) {
    all.push_back(slope);
    squares = squares + sum(slope * slope);
  }
  for (const Variable& curve : grad({squares}, inputs)) all.push_back(curve);
  all.push_back(total);
  return all;
}

// Each 99 stands for what is masked. Anything else in its place must change nothing.
void expect_masked(const DifferentiableFunction& function, const std::vector<Tensor>& at,
                   const Values& fillings = {kNaN, kInf, -kInf}) {
  const auto with = [&](double filling) {
    std::vector<Tensor> filled;
    filled.reserve(at.size());
    for (const Tensor& each : at) filled.push_back(masked_fill(each, each == 99, filling).value());
    return with_derivatives(function, filled);
  };
  for_each_instruction_set([&] {
    const Variables expected = with(0.5);
    for (const double filling : fillings) {
      const Variables actual = with(filling);
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_EQ(all(isfinite(expected[i])).item(), 1) << "result " << i;
        EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-5, 1e-6))
            << "result " << i << " with " << filling;
      }
    }
  });
}

TEST(MaskedEntries, OfProbabilityZeroAddNothingToADivergence) {
  const Tensor logits = tensor({0, 0, -kInf});
  const Tensor target = tensor({0.25, 0.75, 0});
  const std::vector<DifferentiableFunction> losses{
      [&](const Variables& x) {
        return kl_div(log_softmax(x[0], 0), softmax(x[1], 0), Reduction::sum);
      },
      [&](const Variables& x) {
        return kl_div(log_softmax(x[0], 0), log_softmax(x[1], 0), Reduction::sum, true);
      },
      [&](const Variables& x) { return cross_entropy(x[0], softmax(x[1], 0)); }};
  const Values values{0.130812, 0.130812, ln2};
  for (size_t i = 0; i < losses.size(); ++i) {
    const Tensor teacher = log(target).value();
    const Variables all = with_derivatives(losses[i], {logits, teacher});
    const Variables without =
        with_derivatives(losses[i], {logits.slice(0, 0, 2), teacher.slice(0, 0, 2)});
    EXPECT_TRUE(near(all.back(), {values[i]}, 1e-5));
    EXPECT_TRUE(near(all[0], {0.25, -0.25, 0}));
    for (size_t j = 0; j + 1 < all.size(); ++j)
      EXPECT_TRUE(near(all[j], values_of(pad(without[j], {0, 1})), 1e-5, 1e-6)) << i << ", " << j;
  }
  const Variable none = param({0, 0, 0});
  const Variable loss = kl_div(tensor({-1, -kInf, kNaN}), none, Reduction::none);
  EXPECT_TRUE(near(loss, {0, 0, 0}));
  EXPECT_TRUE(near(grad(sum(loss), none), {0, 0, 0}));
  const Variable logs = param({-kInf, -kInf, -kInf, -kInf});
  const Variable of_logs = kl_div(tensor({-1, -kInf, kInf, kNaN}), logs, Reduction::none, true);
  EXPECT_TRUE(near(of_logs, {0, 0, 0, 0}));
  EXPECT_TRUE(near(grad(sum(of_logs), logs), {0, 0, 0, 0}));
  EXPECT_TRUE(near(kl_div(tensor({-kInf}), tensor({0.5})), {kInf}));
}

TEST(MaskedEntries, WithAnIgnoredLabelOrNoWeightGetNoGradient) {
  const Variable logits = parameter(tensor({0, 0, -kInf, -kInf}, {2, 2}));
  EXPECT_TRUE(near(grad(cross_entropy(logits, ids({1, -100})), logits), {0.5, -0.5, 0, 0}));

  const Tensor rows = tensor({1, 2, 99, 99}, {2, 2});
  const Tensor weight = tensor({0, 2});
  const std::vector<DifferentiableFunction> losses{
      [](const Variables& x) { return cross_entropy(x[0], ids({1, -100})); },
      [](const Variables& x) {
        return cross_entropy(x[0], ids({1, -100}), {.label_smoothing = 0.1});
      },
      [&](const Variables& x) { return cross_entropy(x[0], ids({1, 0}), {.weight = weight}); },
      [](const Variables& x) { return cross_entropy(x[0], tensor({0.5, 0.5, 0, 0}, {2, 2})); },
      [](const Variables& x) { return nll_loss(log_softmax(x[0], 1), ids({1, -100})); },
      [&](const Variables& x) {
        return nll_loss(log_softmax(x[0], 1), ids({1, 0}), {.weight = weight});
      },
      [](const Variables& x) {
        return select(cross_entropy(x[0], ids({1, 0}), {.reduction = Reduction::none}), 0, 0);
      }};
  for (size_t i = 0; i < losses.size(); ++i) {
    SCOPED_TRACE(i);
    expect_masked(losses[i], {rows});
  }
  // Smoothing gives the class that is out a share, and its weight takes that away.
  const Tensor one_out = tensor({-kInf, 0, 0}, {1, 3});
  const CrossEntropyOptions smooth{.weight = tensor({0, 1, 1}), .label_smoothing = 0.3};
  EXPECT_TRUE(near(cross_entropy(one_out, ids({1}), smooth), {0.9 * ln2}));
  EXPECT_TRUE(near(cross_entropy(one_out, tensor({0, 1, 0}, {1, 3}), smooth), {0.9 * ln2}));
}

TEST(MaskedEntries, OfAnElementwiseLossMayHoldAnything) {
  constexpr Reduction kNone = Reduction::none;
  const Tensor factors = tensor({2, 0, 0});
  const std::vector<DifferentiableFunction> losses{
      [](const Variables& x) { return mse_loss(x[0], x[1], kNone); },
      [](const Variables& x) { return l1_loss(x[0], x[1], kNone); },
      [](const Variables& x) { return huber_loss(x[0], x[1], kNone); },
      [](const Variables& x) { return kl_div(x[0], x[1], kNone); },
      [](const Variables& x) { return kl_div(x[0], x[1], kNone, true); },
      [](const Variables& x) {
        return binary_cross_entropy_with_logits(x[0], x[1], {.reduction = kNone});
      },
      [](const Variables& x) {
        return binary_cross_entropy_with_logits(x[0], x[1],
                                                {.reduction = kNone, .pos_weight = tensor({3})});
      }};
  const std::vector at{tensor({-1, 99, -2}), tensor({0.25, 0.5, 99})};
  for (size_t i = 0; i < losses.size(); ++i) {
    SCOPED_TRACE(i);
    expect_masked([&](const Variables& x) { return where(factors != 0, losses[i](x), 0); }, at);
  }
  expect_masked(
      [&](const Variables& x) {
        return binary_cross_entropy_with_logits(x[0], x[1], {.weight = factors});
      },
      at);
  EXPECT_TRUE(near(mse_loss(tensor({1}), tensor({kNaN})), {kNaN}));
}

TEST(MaskedEntries, InfiniteLogitsHaveTheBinaryLossOfTheirLimit) {
  const Variable logits = param({-kInf, -kInf, -kInf, kInf, kInf, kInf});
  const Tensor targets = tensor({0, 0.25, 1, 0, 0.25, 1});
  for (const Variable& pos_weight : Variables{{}, tensor({1})}) {
    const Variable losses = binary_cross_entropy_with_logits(
        logits, targets, {.reduction = Reduction::none, .pos_weight = pos_weight});
    EXPECT_TRUE(near(losses, {0, kInf, kInf, kInf, kInf, 0}));
    EXPECT_TRUE(near(grad(sum(losses), logits), {0, -0.25, -1, 1, 0.75, 0}));
  }
  EXPECT_TRUE(near(
      binary_cross_entropy_with_logits(tensor({-kInf}), tensor({1}), {.pos_weight = tensor({0})}),
      {0}));
}

TEST(MaskedEntries, RowsThatNobodyUsesLeaveSoftmaxAlone) {
  const Tensor rows = tensor({1, 2, 99, 99}, {2, 2});
  const Tensor columns = rows.transpose(0, 1).reshape({2, 2, 1}).expand({2, 2, 5}).clone();
  for (const auto op : {softmax, log_softmax}) {
    expect_masked([&](const Variables& x) { return pow(select(op(x[0], 1), 0, 0), 2); }, {rows});
    expect_masked([&](const Variables& x) { return pow(select(op(x[0], 0), 1, 0), 2); }, {columns});
  }
  expect_masked([](const Variables& x) { return select(logsumexp(x[0], 1), 0, 0); }, {rows});

  const Variables all =
      with_derivatives([](const Variables& x) { return logsumexp(logsumexp(x[0], 1)); },
                       {tensor({0, 0, -kInf, -kInf}, {2, 2})});
  EXPECT_TRUE(near(all[0], {0.5, 0.5, 0, 0}));
  EXPECT_TRUE(near(all[1], {0.5, 0.5, 0, 0}));
  EXPECT_TRUE(near(all[2], {ln2, ln2, 0, 0}));
}

TEST(MaskedEntries, OfASoftmaxTakeNoGradient) {
  for (const int64_t columns : {1, 9}) {
    const Variable x = parameter(tensor({0, 0, -kInf}, {3, 1}).expand({3, columns}));
    for (const bool create_graph : {false, true}) {
      for (const double slope : {kInf, kNaN}) {
        const Tensor seed = tensor({1, 3, slope}, {3, 1}).expand({3, columns});
        const Variable slopes =
            grad(softmax(x, 0), x, {.create_graph = create_graph, .seeds = {seed}});
        EXPECT_TRUE(near(select(slopes, 1, 0), {-0.5, 0.5, 0}));
      }
    }
  }
}

TEST(MaskedEntries, ThatAreDroppedOrUnweightedAreZero) {
  EXPECT_TRUE(near(dropout(tensor({kInf, kNaN}), 1), {0, 0}));
  const Tensor table = tensor({1, 2, 99, 99}, {2, 2});
  const Tensor bag = ids({0, 1}).reshape({1, 2});
  expect_masked(
      [&](const Variables& x) {
        return pow(
            embedding_bag(x[0], bag, {.mode = BagMode::sum, .weights = tensor({3, 0}, {1, 2})}), 2);
      },
      {table});
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    expect_masked(
        [&](const Variables& x) {
          return pow(embedding_bag(x[0], bag, {.mode = mode, .padding_id = 1}), 2);
        },
        {table});
  }
  expect_masked(
      [&](const Variables& x) {
        return pow(
            embedding_bag(x[0], bag, {.mode = BagMode::sum, .padding_id = 1, .weights = x[1]}), 2);
      },
      {table, tensor({3, 99}, {1, 2})});
}

TEST(MaskedEntries, HiddenKeysAndValuesMayHoldAnything) {
  for (const double junk : {kNaN, kInf}) {
    EXPECT_TRUE(near(attention(tensor({1}, {1, 1}), tensor({1, junk}, {2, 1}),
                               tensor({5, junk}, {2, 1}), {.mask = flags({1, 0}, {2})}),
                     {5}));
  }
  // The second query sees nothing.
  const std::vector at{tensor({1, 2, 99, 99, -1, 0.5}, {3, 2}),
                       tensor({1, 0, 99, 99, -1, 1}, {3, 2}), tensor({5, 1, 99, 99, 7, 2}, {3, 2})};
  const Tensor sees = flags({1, 0, 1, 0, 0, 0, 1, 0, 1}, {3, 3});
  const Values junk{kNaN, kInf, -kInf, 3e38};
  for (const Variable& mask : Variables{sees, where(sees, 0.25, -kInf)}) {
    for (const bool causal : {false, true}) {
      expect_masked(
          [&](const Variables& x) {
            return pow(attention(x[0], x[1], x[2], {.causal = causal, .mask = mask}), 2);
          },
          at, junk);
    }
  }
  expect_masked(
      [&](const Variables& x) {
        return attention(x[0], x[1], x[2], {.mask = where(sees, x[3], -kInf)});
      },
      {at[0], at[1], at[2], iota({3, 3})});
}

TEST(MaskedEntries, PaddingAtTheEndOfACausalSequenceMayHoldAnything) {
  const Tensor text = Generator(1).randn({2, 60, 3});
  text.slice(0, 1, 2).slice(1, 50, 60).fill(99);
  const Tensor is_text = text != 99;
  expect_masked(
      [&](const Variables& x) {
        return where(is_text, attention(x[0], x[0], x[0], {.causal = true}), 0) / 8;
      },
      {text}, {kNaN});
}

TEST(MaskedEntries, ANanThatIsSeenStillShows) {
  for (const bool create_graph : {false, true}) {
    const Variable q = parameter(tensor({1}, {1, 1}));
    const Variable y = attention(q, tensor({1, 2}, {2, 1}), tensor({5, kNaN}, {2, 1}));
    EXPECT_TRUE(near(y, {kNaN}));
    EXPECT_TRUE(near(grad(sum(y), q, {.create_graph = create_graph}), {kNaN}));
  }
}

TEST(MaskedEntries, PaddingDoesNotReachTheWeightsOfMultiheadAttention) {
  const nn::MultiheadAttention layer(2, 1);
  const Tensor text = tensor({1, 2, 3, 4, -1, 0, 99, 99}, {2, 2, 2});  // [length, N, width]
  const Tensor padding = flags({0, 0, 0, 1}, {2, 2});
  const auto gradients = [&](double junk) {
    const Variable x = masked_fill(text, text == 99, junk);
    return grad({sum(where(text == 99, 0, layer(x, x, x, {.key_padding_mask = padding})))},
                layer.parameters());
  };
  const Variables expected = gradients(0.5);
  const Variables actual = gradients(kNaN);
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-5, 1e-6)) << i;
}

TEST(CausalAttention, PlacesItsQueriesByTheirOffset) {
  Generator generator(1);
  const std::vector at{generator.randn({53, 3}, DType::f64), generator.randn({70, 3}, DType::f64),
                       generator.randn({70, 2}, DType::f64)};
  for (const int64_t offset : Ids{17, 0, -50, INT64_MIN, INT64_MAX}) {
    const Variable sees = tril(Tensor::ones({53, 70}, DType::boolean), offset);
    const auto by = [&](const AttentionOptions& options) {
      return with_derivatives(
          [&](const Variables& x) { return attention(x[0], x[1], x[2], options); }, at);
    };
    const Variables actual = by({.causal = true, .query_offset = offset});
    const Variables expected = by({.mask = sees});
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-10, 1e-10)) << offset << ", " << i;
  }
}

TEST(CausalAttention, OverACacheNeedsTheOffset) {
  const Tensor one = Tensor::zeros({1, 1});
  const Tensor cache = iota({9, 1});
  EXPECT_TRUE(near(attention(one, cache, cache, {.causal = true, .query_offset = 8}), {4}));
  EXPECT_ERROR(attention(one, cache, cache, {.causal = true}), "1 queries and 9 keys",
               "query_offset: 8");
  EXPECT_ERROR(attention(one, cache, cache, {.query_offset = 8}), "query_offset", "causal");

  const nn::MultiheadAttention layer(4, 2);
  const Tensor text = Generator(1).randn({9, 4});
  const Tensor last = text.slice(0, 7, 9);
  EXPECT_TRUE(near(layer(last, text, text, {.causal = true, .query_offset = 7}),
                   values_of(slice(layer(text, text, text, {.causal = true}), 0, 7, 9)), 1e-5,
                   1e-6));
  EXPECT_ERROR(layer(last, text, text, {.causal = true}), "query_offset: 7");
}

TEST(AttentionMasks, OfIntegersAreToldToCompareAndNotToCast) {
  const Tensor x = Tensor::ones({2, 4});
  EXPECT_ERROR(attention(x, x, x, {.mask = ids({1, 0})}), "attention", "i64", "mask != 0");
  EXPECT_ERROR(nn::MultiheadAttention(4, 2)(x, x, x, {.key_padding_mask = ids({1, 0})}), "hidden",
               "mask == 0 if 1 marks the keys to see");
}

}  // namespace
}  // namespace reel::test
