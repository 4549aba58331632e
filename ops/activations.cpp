#include <reel/ops/activations.h>

#include <reel/kernels/formulas/activations.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/ops/internal/bounds.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/internal/fuse_floats.h>

namespace reel {

using namespace detail;
using namespace detail::formulas;

Variable gelu(const Variable& x) { return apply(kFormula<Gelu>, x); }
Variable gelu_tanh(const Variable& x) { return apply(kFormula<GeluTanh>, x); }
Variable silu(const Variable& x) { return apply(kFormula<Silu>, x); }
Variable elu(const Variable& x, double alpha) { return apply(kFormula<Elu>, x, alpha); }
Variable relu6(const Variable& x) { return apply(kFormula<Relu6>, x); }
Variable hardswish(const Variable& x) { return apply(kFormula<Hardswish>, x); }
Variable logsigmoid(const Variable& x) { return apply(kFormula<LogSigmoid>, x); }

Variable glu(const Variable& x, int axis) {
  return fuse_floats("glu", Precision::same, [&](Symbol whole) { return glu(whole, axis); }, x);
}

Variable prelu(const Variable& x, const Variable& weight) {
  require_floats("prelu", Precision::first, x, weight);
  return Fused([](auto... each) { return prelu(each...); }, "prelu")(x, weight);
}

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
