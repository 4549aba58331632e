#include "support/op_table.h"

namespace reel::test {
namespace {

using distributions::Bernoulli;
using distributions::Categorical;
using distributions::Normal;

// Of numbers from the positive domain. An undefined one is left for the op to refuse.
Variable as_chances(const Variable& x) { return x.defined() ? x / 2 : x; }

template <class Family, bool AreLogits>
Family distribution_of(const Variable& x) {
  return AreLogits ? Family::from_logits(x) : Family::from_probs(as_chances(x));
}

Tensor outcomes_for(const Categorical& /*family*/, const Variable& x) { return labels_for(x); }
Tensor outcomes_for(const Bernoulli& /*family*/, const Variable& x) { return x > 1; }

template <class Family, bool AreLogits>
void add_family_rows(const std::string& name, std::vector<OpRow>& rows) {
  constexpr auto kMake = distribution_of<Family, AreLogits>;
  const Domain domain = AreLogits ? Domain::any : Domain::positive;
  const std::vector<Shapes> one{{{5}}, {{3, 4}}, {{0, 2}}};
  const std::vector<Shapes> two{{{5}, {5}}, {{2, 4}, {3, 1, 4}}, {{0, 2}, {2}}};
  const auto log_prob = [](const Variables& x) {
    const Family family = kMake(x[0]);
    return family.log_prob(outcomes_for(family, x[0]));
  };
  rows.push_back({name + "_log_prob", log_prob, one, domain});
  rows.push_back({name + "_entropy", OP(kMake(x[0]).entropy()), one, domain});
  rows.push_back({name + "_kl", OP(kl_divergence(kMake(x[0]), kMake(x[1]))), two, domain});
}

}  // namespace

std::vector<OpRow> math_ops() {
  const auto [one, two, cube_or_empty] = CommonShapes();
  const std::vector<Shapes> three{
      {{}, {}, {}}, {{2, 1, 3}, {4, 1}, {4, 3}}, {{19}, {19}, {19}}, {{0, 3}, {3}, {1}}};
  const std::vector<Shapes> points{{{3, 2}, {4, 2}},
                                   {{2, 1, 3, 5}, {2, 2, 5}},
                                   {{0, 2}, {3, 2}},
                                   {{2, 2}, {0, 2}},
                                   {{2, 0}, {3, 0}}};
  std::vector<OpRow> rows{
      {"floor", OP(floor(x[0])), one},
      {"ceil", OP(ceil(x[0])), one},
      {"round", OP(round(x[0])), one},
      {"sign", OP(sign(x[0])), one},
      {"remainder", OP(remainder(x[0], x[1])), two},
      {"remainder_by_number", OP(remainder(x[0], -0.75)), one},
      {"remainder_of_number", OP(remainder(3, x[0])), one, Domain::positive},
      {"atan2", OP(atan2(x[0], x[1])), two},
      {"lgamma", OP(lgamma(x[0])), one, Domain::positive},
      {"digamma", OP(digamma(x[0])), one, Domain::positive},
      {"nan_to_num", OP(nan_to_num(x[0], 1, 2, -3)), one},
      {"lerp", OP(lerp(x[0], x[1], x[2])), three, Domain::any, 3},
      {"lerp_by_number", OP(lerp(x[0], x[1], 0.25) + lerp(x[0], x[1], 0.875)), two},

      {"elu", OP(elu(x[0], 0.5)), one},
      {"relu6", OP(relu6(4 * x[0])), one},
      {"hardswish", OP(hardswish(2 * x[0])), one},
      {"logsigmoid", OP(logsigmoid(x[0])), one},
      {"glu", OP(glu(x[0])), {{{2}}, {{3, 10}}, {{0, 4}}, {{2, 0}}}},
      {"glu_middle", OP(glu(x[0], 1)), {{{2, 4, 3}}}},
      {"prelu",
       OP(prelu(x[0], x[1])),
       {{{}, {1}}, {{2, 3, 2, 2}, {3}}, {{4, 3}, {3}}, {{19}, {}}, {{0, 3, 2}, {3}}}},

      {"normalize", OP(normalize(x[0])), cube_or_empty},
      {"normalize_1", OP(normalize(x[0], {.p = 1, .axis = -1, .eps = 0.125})), cube_or_empty},
      {"cosine_similarity",
       OP(cosine_similarity(x[0], x[1])),
       {{{3, 5}, {3, 5}}, {{2, 4, 1}, {4, 3}}, {{2, 1}, {2, 4}}, {{0, 3}, {3}}}},
      {"cdist_2", OP(cdist(x[0], x[1])), points},
      {"cdist_1", OP(cdist(x[0], x[1], 1)), points},
      {"cdist_3", OP(cdist(x[0], x[1], 3)), points},
      {"cdist_inf", OP(cdist(x[0], x[1], kInf)), points},

      {"binary_cross_entropy",
       OP(binary_cross_entropy(as_chances(x[0]), as_chances(x[1]))),
       {{{}, {}}, {{3, 7}, {3, 7}}, {{0}, {0}}},
       Domain::positive},
      {"binary_cross_entropy_weighted",
       OP(binary_cross_entropy(as_chances(x[0]), as_chances(x[1]), {x[2], Reduction::none})),
       {{{3, 4}, {3, 4}, {4}}},
       Domain::positive},
      {"normal_log_prob", OP(Normal(x[0], x[1]).log_prob(x[2])), three, Domain::positive, 3},
      {"normal_entropy", OP(Normal(x[0], x[0]).entropy()), one, Domain::positive},
      {"normal_kl",
       OP(kl_divergence(Normal(x[0], x[1]), Normal(x[2], x[3]))),
       {{{}, {}, {}, {}}, {{2, 3}, {3}, {2, 1}, {2, 3}}},
       Domain::positive,
       4},
  };
  add_family_rows<Categorical, true>("categorical_logits", rows);
  add_family_rows<Categorical, false>("categorical_probs", rows);
  add_family_rows<Bernoulli, true>("bernoulli_logits", rows);
  add_family_rows<Bernoulli, false>("bernoulli_probs", rows);
  return rows;
}

}  // namespace reel::test
