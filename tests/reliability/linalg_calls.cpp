#include "misuse_calls.h"

namespace reel::test {
namespace {

Triangle any_triangle(Arguments& a) { return static_cast<Triangle>(a.pick({0, 0, 0, 1, 1, 1, 2})); }

}  // namespace

std::vector<Call> linalg_calls() {
  return {
      CALL(solve, a.x("caa"), a.x("dcab")),
      CALL(solve_triangular, a.x("baa"), a.x("cbaa"), any_triangle(a), {a.flag(), a.flag()}),
      CALL(eigvalsh, a.x("baa"), any_triangle(a)),
      CALL(svdvals, a.x()),
      {"qr",
       [](Arguments& a) {
         const auto [q, r] = qr(a.x());
         return Variables{q, r};
       }},
      {"eigh",
       [](Arguments& a) {
         const auto [values, vectors] = eigh(a.x("baa"), any_triangle(a));
         return Variables{values, vectors};
       }},
      {"svd",
       [](Arguments& a) {
         const auto [u, s, vh] = svd(a.x());
         return Variables{u, s, vh};
       }},
  };
}

}  // namespace reel::test
