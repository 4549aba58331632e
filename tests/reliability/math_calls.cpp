#include "misuse_calls.h"

namespace reel::test {
namespace {

using distributions::Bernoulli;
using distributions::Categorical;
using distributions::Normal;

// Most floats are made to lie in (0, 1).
Variable mostly_chances(Arguments& a) {
  const Variable x = a.x();
  return x.is_dense() && is_floating(x.dtype()) && a.below(8) != 0 ? sigmoid(x) : x;
}

template <class Family>
Family drawn_family(Arguments& a) {
  return a.flag() ? Family::from_logits(a.x()) : Family::from_probs(mostly_chances(a));
}

// Of two sound distributions, which need not go together.
Variables drawn_divergence(Arguments& a) {
  const auto draw = [&] {
    const Shape shape = a.shape("ab");
    Variable x = Tensor::ones(shape.rank() == 0 || shape[-1] == 0 ? Shape{2} : shape,
                              a.pick({DType::f32, DType::f32, DType::f32, DType::bf16}));
    x.set_stop_gradient(false);
    return x;
  };
  const Variable p = draw();
  const Variable q = draw();
  return {kl_divergence(Categorical::from_logits(p), Categorical::from_probs(q)),
          kl_divergence(Bernoulli::from_logits(p), Bernoulli::from_probs(q)),
          kl_divergence(Normal(p, p), Normal(q, q))};
}

}  // namespace

std::vector<Call> math_calls() {
  return {
      CALL(floor, a.x()),
      CALL(ceil, a.x()),
      CALL(round, a.x()),
      CALL(sign, a.x()),
      CALL(remainder, a.x(), a.x()),
      CALL(remainder, a.x(), a.number()),
      CALL(remainder, a.x(), a.integer()),
      CALL(remainder, a.integer(), a.x()),
      CALL(atan2, a.x(), a.x()),
      CALL(lgamma, a.x()),
      CALL(digamma, a.x()),
      CALL(nan_to_num, a.x(), a.number(), a.number(), a.number()),
      CALL(lerp, a.x(), a.x(), a.x()),
      CALL(lerp, a.x(), a.x(), a.number()),
      CALL(elu, a.x(), a.number()),
      CALL(relu6, a.x()),
      CALL(hardswish, a.x()),
      CALL(logsigmoid, a.x()),
      CALL(glu, a.x(), a.axis()),
      CALL(prelu, a.x("abc"), a.x("b")),
      CALL(normalize, a.x(), {a.number(), a.axis(), a.number()}),
      CALL(cosine_similarity, a.x(), a.x(), a.axis(), a.number()),
      CALL(cdist, a.x("abd"), a.x("cd"), a.flag() ? 2 : a.number()),
      CALL(binary_cross_entropy, mostly_chances(a), mostly_chances(a),
           {a.optional("d"), a.reduction()}),
      {"Normal",
       [](Arguments& a) -> Variables {
         const Normal normal =
             a.flag() ? Normal(a.x(), a.number()) : Normal(a.x(), mostly_chances(a));
         return {normal.rsample(a.shape("a")), normal.log_prob(a.x()), normal.entropy()};
       }},
      {"Categorical",
       [](Arguments& a) -> Variables {
         const auto family = drawn_family<Categorical>(a);
         return {family.log_prob(family.sample(a.shape("a"))), family.entropy(),
                 family.log_prob(a.flag() ? Variable(a.indices("c")) : a.x())};
       }},
      {"Bernoulli",
       [](Arguments& a) -> Variables {
         const auto family = drawn_family<Bernoulli>(a);
         return {family.log_prob(family.sample(a.shape("a"))), family.entropy(),
                 family.log_prob(a.mask())};
       }},
      {"kl_divergence", drawn_divergence},
  };
}

}  // namespace reel::test
