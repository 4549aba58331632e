#include <reel/ops/activations.h>

#include <reel/kernels/formulas/activations.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/ops/internal/bounds.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/formula_table.h>

namespace reel {

using namespace detail;
using namespace detail::formulas;

Variable gelu(const Variable& x) { return apply(kFormula<Gelu>, x); }
Variable gelu_tanh(const Variable& x) { return apply(kFormula<GeluTanh>, x); }
Variable silu(const Variable& x) { return apply(kFormula<Silu>, x); }

Variable leaky_relu(const Variable& x, double negative_slope) {
  return apply(kFormula<LeakyRelu>, x, negative_slope);
}

Variable softplus(const Variable& x, double beta, double threshold) {
  if (beta == 1) return apply(kFormula<Softplus>, x, threshold);
  require_usable_beta(beta);
  const DType dtype = require_floats(Softplus::name, Precision::same, x);
  const Variable scaled = apply_as(widened(dtype), kFormula<Mul>, x, beta);
  return apply_as(dtype, kFormula<Div>, softplus(scaled, 1, threshold), beta);
}

}  // namespace reel
