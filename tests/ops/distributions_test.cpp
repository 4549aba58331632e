#include <cmath>
#include <numbers>

#include "support/support.h"

namespace reel::test {
namespace {

using distributions::Bernoulli;
using distributions::Categorical;
using distributions::Normal;
using std::numbers::ln2;

constexpr int64_t kDraws = 4000;  // The tolerances are four standard errors or more.

TEST(Distributions, NormalSamplesHaveItsMoments) {
  const Variable loc = param({-3, 5});
  const Variable scale = param({2});
  const Normal normal(loc, scale);
  Generator generator(1);
  const Variable x = normal.rsample({kDraws}, &generator);
  ASSERT_EQ(x.shape(), Shape({kDraws, 2}));
  EXPECT_TRUE(near(mean(x, 0), {-3, 5}, 0, 0.13));
  EXPECT_TRUE(near(stddev(x, 0), {2, 2}, 0, 0.1));
  generator = Generator(1);
  EXPECT_TRUE(same_bits(normal.sample({kDraws}, &generator), x));

  sum(x).backward();
  EXPECT_TRUE(near(loc.grad(), {kDraws, kDraws}));
  EXPECT_TRUE(near(scale.grad(), values_of(sum((x - loc) / scale)), 0, 1e-2));
  EXPECT_EQ(normal.entropy().shape(), Shape({2}));
}

TEST(Distributions, CategoricalSamplesHaveItsChances) {
  const Tensor weights = tensor({0, 1, 3, 0, 2, 0, 0, 2}, {2, 1, 4});
  for (const Categorical& each :
       {Categorical::from_probs(weights), Categorical::from_logits(log(weights))}) {
    const Tensor x = each.sample({2, kDraws / 2});
    ASSERT_EQ(x.shape(), Shape({2, kDraws / 2, 2, 1}));
    const Variable shares = mean(one_hot(x, 4).to(DType::f32), {0, 1});
    EXPECT_TRUE(near(shares, {0, 0.25, 0.75, 0, 0.5, 0, 0, 0.5}, 0.12));
    EXPECT_TRUE(near(each.log_prob(ids({1, 3}).reshape({2, 1})), {-2 * ln2, -ln2}));
    EXPECT_TRUE(near(each.mode(), {2, 0}));
    EXPECT_EQ(each.sample().shape(), Shape({2, 1}));
    EXPECT_EQ(each.log_prob(each.sample({0})).shape(), Shape({0, 2, 1}));
  }
}

TEST(Distributions, BernoulliSamplesHaveItsChances) {
  for (const Bernoulli& each : {Bernoulli::from_probs(tensor({0, 0.25, 1})),
                                Bernoulli::from_logits(tensor({-kInf, -std::log(3.), kInf}))}) {
    const Variable shares = mean(each.sample({kDraws}), 0);
    EXPECT_TRUE(near(shares, {0, 0.25, 1}, 0.12));
    EXPECT_EQ(select(shares, 0, 2).item(), 1);
  }
}

TEST(Distributions, SamplesFollowTheSeed) {
  const Categorical die = Categorical::from_logits(Tensor::zeros({6}));
  seed(3);
  const Tensor first = die.sample({50});
  EXPECT_FALSE(same_bits(die.sample({50}), first));
  seed(3);
  EXPECT_TRUE(same_bits(die.sample({50}), first));
}

TEST(Distributions, AMaskedClassIsAsIfItWereNotThere) {
  const auto measures = [](const Values& of_p, const Values& of_q) {
    const Variable p = param(of_p, DType::f64);
    const Variable q = param(of_q, DType::f64);
    const Categorical own = Categorical::from_logits(p);
    const Variable total = own.entropy() + kl_divergence(own, Categorical::from_logits(q)) * 3 +
                           own.log_prob(ids({1}));
    const Variables first = grad({sum(total)}, {p, q}, {.create_graph = true});
    const Variables second = grad({sum(first[0] * first[0] + first[1] * first[1])}, {p, q});
    return Variables{total, first[0], first[1], second[0], second[1]};
  };
  const Variables masked = measures({1, 2, -kInf}, {0.5, -1, -kInf});
  const Variables absent = measures({1, 2}, {0.5, -1});
  for (size_t i = 0; i < masked.size(); ++i) {
    Values expected = values_of(absent[i]);
    if (i > 0) expected.push_back(0);
    EXPECT_TRUE(near(masked[i], expected, 1e-12)) << i;
  }
}

TEST(Distributions, ProbabilitiesOfZeroHaveFiniteGradients) {
  const Variable p = param({0, 0.5, 0.5});
  const Categorical narrow = Categorical::from_probs(p);
  const Categorical broad = Categorical::from_probs(tensor({2, 1, 1}));
  EXPECT_TRUE(near(narrow.entropy(), {ln2}));
  EXPECT_TRUE(near(kl_divergence(narrow, broad), {ln2}));
  EXPECT_TRUE(near(kl_divergence(broad, narrow), {kInf}));
  EXPECT_TRUE(near(narrow.log_prob(ids({0})), {-23 * ln2}));  // As in PyTorch.
  const Variable total =
      narrow.entropy() + kl_divergence(narrow, broad) + narrow.log_prob(ids({0}));
  EXPECT_TRUE(all(isfinite(grad(sum(total), p))).item<bool>());
}

TEST(Distributions, ACertainBernoulliHasNoEntropy) {
  const Bernoulli fair = Bernoulli::from_logits(tensor({0}));
  for (const bool are_logits : {false, true}) {
    const Variable x = are_logits ? param({-kInf, kInf}) : param({0, 1});
    const Bernoulli sure = are_logits ? Bernoulli::from_logits(x) : Bernoulli::from_probs(x);
    const Variable seen = sure.log_prob(tensor({0, 1}));
    EXPECT_TRUE(near(seen, {0, 0}, 0, 2e-7));
    const double unseen = are_logits ? -kInf : -23 * ln2;
    EXPECT_TRUE(near(sure.log_prob(tensor({1, 0})), {unseen, unseen}));
    EXPECT_TRUE(near(sure.entropy(), {0, 0}));
    EXPECT_TRUE(near(kl_divergence(sure, sure), {0, 0}));
    EXPECT_TRUE(near(kl_divergence(sure, fair), {ln2, ln2}));
    EXPECT_TRUE(near(kl_divergence(fair, sure), {kInf, kInf}));
    EXPECT_TRUE(near(grad(sum(seen + sure.entropy() + kl_divergence(sure, fair)), x), {0, 0}));
  }
}

TEST(Distributions, GiveF32UnderAutocast) {
  const Tensor x = tensor({1, 2}, DType::bf16);
  const Autocast autocast;
  const Normal normal(x, tensor({1, 1}));
  const Categorical die = Categorical::from_logits(x);
  const Bernoulli coin = Bernoulli::from_logits(x);
  for (const Variable& result :
       {normal.log_prob(x), normal.entropy(), kl_divergence(normal, Normal(x, 2)),
        die.log_prob(die.sample()), die.entropy(), kl_divergence(die, die),
        coin.log_prob(coin.sample()), coin.entropy(), kl_divergence(coin, coin)})
    EXPECT_EQ(result.dtype(), DType::f32);
}

TEST(Distributions, RefuseWhatIsOutOfRange) {
  const Tensor x = tensor({0.5, -1});
  EXPECT_ERROR(Normal(x, x), "Normal: the scale at position 1 is -1; it must be positive");
  EXPECT_ERROR(Normal(x, kNaN), "Normal: the scale");
  EXPECT_ERROR(Bernoulli::from_probs(x), "Bernoulli: the probability at position 1 is -1");
  EXPECT_ERROR(Bernoulli::from_logits(x).log_prob(x), "Bernoulli::log_prob: the value");
  EXPECT_ERROR(Bernoulli::from_logits(tensor({kNaN})).sample(), "Bernoulli::sample: the logit");
  EXPECT_ERROR(Categorical::from_probs(x), "Categorical: the probability at position 1 is -1");
  EXPECT_ERROR(Categorical::from_probs(tensor({0, 0})), "Categorical: the sum");
  EXPECT_ERROR(Categorical::from_logits(tensor({-kInf, -kInf})).sample(), "a finite logit");

  const Categorical rows = Categorical::from_logits(Tensor::zeros({2, 3}));
  EXPECT_ERROR(rows.log_prob(ids({3, 0})), "the class at position 0 is 3; it must be in [0, 3)");
  EXPECT_ERROR(rows.log_prob(x), "classes are integers");
  EXPECT_ERROR(kl_divergence(rows, Categorical::from_logits(tensor({1}))), "number of classes");
}

TEST(Distributions, ACategoricalOutlastsAStepOnItsLogits) {
  const Tensor logits = tensor({0, 0});
  const auto old = distributions::Categorical::from_logits(logits);
  logits.copy_from(tensor({3, 0}));
  EXPECT_TRUE(near(old.probs(), {0.5, 0.5}));
}

TEST(Distributions, ADenormalChanceLeavesTheDivergencesGradientFinite) {
  using distributions::Categorical;
  const Variable logits = param({0, -95, -200});
  const Variable divergence = kl_divergence(Categorical::from_logits(tensor({0, 0, -kInf})),
                                            Categorical::from_probs(softmax(logits, -1)));
  EXPECT_TRUE(all(isfinite(grad(divergence, logits))).item<bool>());
}

}  // namespace
}  // namespace reel::test
