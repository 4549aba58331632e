#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace ops_math_calls {

using namespace reel;

[[gnu::used]] inline void functions(const Variable& x, const Variable& y, const Tensor& t) {
  yields<Variable>(floor(x), ceil(x), round(x), sign(x), floor(t), atan2(y, x));
  yields<Variable>(remainder(x, y), remainder(x, 2), remainder(2, x), lgamma(x), digamma(x));
  yields<Variable>(lerp(x, y, t), lerp(x, y, 0.5), nan_to_num(x), nan_to_num(x, 0, 1, -1));
  yields<Variable>(elu(x), elu(x, 0.5), glu(x), glu(x, 1), prelu(x, y));
  yields<Variable>(relu6(x), hardswish(x), logsigmoid(x));
  yields<Variable>(fuse([](auto a, auto b) { return lerp(nan_to_num(a), elu(b), 0.5); })(x, y));
}

[[gnu::used]] inline void distances_and_losses(const Variable& x, const Variable& y) {
  yields<Variable>(normalize(x), normalize(x, NormalizeOptions{.p = 1, .axis = -1, .eps = 1e-6}));
  yields<Variable>(cosine_similarity(x, y), cosine_similarity(x, y, -1, 1e-6));
  yields<Variable>(cdist(x, y), cdist(x, y, 1));
  const BinaryCrossEntropyOptions options{.weight = y, .reduction = Reduction::sum};
  yields<Variable>(binary_cross_entropy(x, y), binary_cross_entropy(x, y, options));
}

[[gnu::used]] inline void families(const Variable& x, const Tensor& t, Generator& generator) {
  const distributions::Normal normal(x, x);
  yields<Shape>(normal.batch_shape());
  yields<Tensor>(normal.sample(), normal.sample({4}, &generator));
  yields<Variable>(normal.rsample(), normal.rsample({4}, &generator), normal.mean(),
                   normal.stddev(), normal.log_prob(t), normal.entropy(),
                   kl_divergence(normal, distributions::Normal(t, 1)));

  const auto policy = distributions::Categorical::from_logits(x);
  yields<Shape>(policy.batch_shape());
  yields<Tensor>(policy.sample(), policy.sample({4}, &generator), policy.mode());
  yields<Variable>(policy.probs(), policy.logits(), policy.log_prob(t), policy.entropy(),
                   kl_divergence(policy, distributions::Categorical::from_probs(x)));

  const auto coin = distributions::Bernoulli::from_logits(x);
  yields<Shape>(coin.batch_shape());
  yields<Tensor>(coin.sample(), coin.sample({4}, &generator));
  yields<Variable>(coin.probs(), coin.logits(), coin.log_prob(t), coin.entropy(),
                   distributions::kl_divergence(coin, distributions::Bernoulli::from_probs(x)));
}

}  // namespace ops_math_calls
