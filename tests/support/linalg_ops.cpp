#include <algorithm>

#include "support/op_table.h"

namespace reel::test {
namespace {

// Near a diagonal of 1, 2, 3 and so on, so that its values are far from each other and from 0.
Variable near_a_ramp(const Variable& x) {
  const int64_t n = x.shape()[-1];
  Values ramp(x.shape()[-2] * n);
  for (int64_t i = 0; i < std::min(x.shape()[-2], n); ++i) ramp[i * (n + 1)] = i + 1.0;
  return x / 8 + tensor(ramp, {x.shape()[-2], n}, x.dtype()).to(x.device());
}

Variable symmetric_near_a_ramp(const Variable& x) {
  return near_a_ramp((x + transpose(x, -1, -2)) / 2);
}

Variable in_one_row(Variables factors) {
  for (Variable& factor : factors) factor = flatten(factor);
  return concat(factors);
}
Variable row_of(const Qr& x) { return in_one_row({x.q, x.r}); }
Variable row_of(const Eigh& x) { return in_one_row({x.eigenvalues, x.eigenvectors}); }
Variable row_of(const Svd& x) { return in_one_row({x.u, x.s, x.vh}); }

}  // namespace

std::vector<OpRow> linalg_ops() {
  const std::vector<Shapes> squares{{{3, 3}}, {{2, 2, 2}}, {{1, 1}}, {{0, 2, 2}}};
  const std::vector<Shapes> oblongs{{{3, 3}}, {{2, 3, 2}}, {{2, 4}},
                                    {{1, 1}}, {{0, 2, 3}}, {{2, 0}}};
  const std::vector<Shapes> both_ways{{{3, 2}}, {{2, 3}}};
  const std::vector<Shapes> systems{
      {{3, 3}, {3, 2}}, {{2, 1, 2, 2}, {2, 2, 1}}, {{2, 2, 2}, {2, 1}}, {{2, 2}, {0, 2, 1}}};
  return {
      {"solve_lower", OP(solve_triangular(near_a_ramp(x[0]), x[1], Triangle::lower)), systems},
      {"solve_unit_upper",
       OP(solve_triangular(x[0] / 4, x[1], Triangle::upper, {.unitriangular = true})), systems},
      {"solve_upper_on_right",
       OP(solve_triangular(near_a_ramp(x[0]), x[1], Triangle::upper, {.left = false})),
       {{{3, 3}, {2, 3}}, {{2, 2}, {2, 1, 2}}}},
      {"qr", OP(row_of(qr(near_a_ramp(x[0])))), oblongs},
      {"qr_q", OP(qr(near_a_ramp(x[0])).q), both_ways},
      {"qr_r", OP(qr(near_a_ramp(x[0])).r), both_ways},
      {"eigh", OP(row_of(eigh(symmetric_near_a_ramp(x[0])))), squares},
      {"eigh_vectors", OP(eigh(symmetric_near_a_ramp(x[0])).eigenvectors), {{{3, 3}}}},
      {"eigvalsh", OP(eigvalsh(symmetric_near_a_ramp(x[0]), Triangle::upper)), squares},
      {"svd", OP(row_of(svd(near_a_ramp(x[0])))), oblongs},
      {"svd_u", OP(svd(near_a_ramp(x[0])).u), both_ways},
      {"svd_vh", OP(svd(near_a_ramp(x[0])).vh), both_ways},
      {"svdvals", OP(svdvals(near_a_ramp(x[0]))), oblongs},
  };
}

}  // namespace reel::test
