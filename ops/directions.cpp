// Vectors of unit length, and the angles between them.

#include <reel/base/internal/option_checks.h>
#include <reel/ops/distances.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

// In f32 for halves, whose norm may overflow and whose eps would be 0.
Variable of_unit_length(const char* op, const Variable& x, const NormalizeOptions& options) {
  require_positive(op, "p", options.p);
  require_non_negative(op, "eps", options.eps);
  require_fit(op, widened(x.dtype()), options.eps);
  const int axis = axis_of(x.shape(), options.axis, op);
  const Variable wide = widen(x);
  return wide / maximum(vector_norm(wide, options.p, axis, true), options.eps);
}

}  // namespace
}  // namespace detail

using namespace detail;

Variable normalize(const Variable& x, const NormalizeOptions& options) {
  constexpr const char* kOp = "normalize";
  const DType dtype = require_floats(kOp, Precision::high, x);
  return cast(of_unit_length(kOp, x, options), dtype);
}

Variable cosine_similarity(const Variable& a, const Variable& b, int axis, double eps) {
  constexpr const char* kOp = "cosine_similarity";
  const DType dtype = require_floats(kOp, Precision::high, a, b);
  const Shape both = broadcast(a.shape(), b.shape(), kOp);
  axis = axis_of(both, axis, kOp);
  // Of the axes that broadcasting would stretch, only the vectors' own changes their lengths.
  const auto direction = [&](const Variable& x) {
    Shape shape = both;
    for (int i = 0, own = x.shape().rank() - both.rank(); i < both.rank(); ++i, ++own) {
      if (i != axis) shape[i] = own < 0 ? 1 : x.shape()[own];
    }
    return of_unit_length(kOp, shape == x.shape() ? x : expand(x, shape),
                          {.axis = axis, .eps = eps});
  };
  return cast(sum(direction(a) * direction(b), axis), dtype);
}

}  // namespace reel
