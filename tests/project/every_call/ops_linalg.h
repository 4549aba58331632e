#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace ops_calls {

using namespace reel;

[[gnu::used]] inline void decompositions(const Variable& x, const Variable& b) {
  const TriangularOptions options{.left = false, .unitriangular = true};
  yields<Variable>(solve_triangular(x, b, Triangle::lower),
                   solve_triangular(x, b, Triangle::upper, options));
  yields<Qr>(qr(x));
  yields<Eigh>(eigh(x), eigh(x, Triangle::upper));
  yields<Svd>(svd(x));
  const auto [u, s, vh] = svd(x);
  yields<Variable>(u, s, vh, svd(x).u, svd(x).s, svd(x).vh, qr(x).q, qr(x).r);
  yields<Variable>(eigh(x).eigenvalues, eigh(x).eigenvectors);
  yields<Variable>(svdvals(x), eigvalsh(x), eigvalsh(x, Triangle::upper));
}

}  // namespace ops_calls
