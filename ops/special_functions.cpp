// The element-wise functions that most models do without.

#include <reel/kernels/formulas/gamma.h>
#include <reel/kernels/formulas/special_functions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/internal/fuse_floats.h>

namespace reel {

using namespace detail;
using namespace detail::formulas;

Variable sin(const Variable& x) { return apply(kFormula<Sin>, x); }
Variable cos(const Variable& x) { return apply(kFormula<Cos>, x); }
Variable atan2(const Variable& y, const Variable& x) { return apply(kFormula<Atan2>, y, x); }
Variable erf(const Variable& x) { return apply(kFormula<Erf>, x); }
Variable erfc(const Variable& x) { return apply(kFormula<Erfc>, x); }
Variable log1p(const Variable& x) { return apply(kFormula<Log1p>, x); }
Variable expm1(const Variable& x) { return apply(kFormula<Expm1>, x); }
Variable rsqrt(const Variable& x) { return apply(kFormula<Rsqrt>, x); }
Variable lgamma(const Variable& x) { return apply(kFormula<Lgamma>, x); }
Variable digamma(const Variable& x) { return apply(kFormula<Polygamma>, x, /*b=*/0); }

Variable detail::polygamma(const Variable& x, const Variable& order) {
  return apply(kFormula<Polygamma>, x, order);
}

Variable lerp(const Variable& start, const Variable& end, const Variable& weight) {
  const auto formula = [](auto... x) { return lerp(x...); };
  return fuse_floats("lerp", Precision::same, formula, start, end, weight);
}

Variable lerp(const Variable& start, const Variable& end, Scalar weight) {
  const auto formula = [&](auto... x) { return lerp(x..., weight); };
  return fuse_floats("lerp", Precision::same, formula, start, end);
}

Variable nan_to_num(const Variable& x, double nan, std::optional<double> posinf,
                    std::optional<double> neginf) {
  if (x.is_dense() && !is_floating(x.dtype())) return clone(x);
  const auto formula = [&](Symbol each) { return nan_to_num(each, nan, posinf, neginf); };
  return fuse_floats("nan_to_num", Precision::same, formula, x);
}

}  // namespace reel
