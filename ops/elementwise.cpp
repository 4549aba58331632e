#include <reel/ops/elementwise.h>

#include <reel/autograd/op.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/ops/internal/bounds.h>
#include <reel/ops/internal/formula_table.h>

namespace reel {

using namespace detail;
using namespace detail::formulas;

namespace {

DType dtype_for(const char* op, const Variable& x) {
  require_defined(op, x);
  return x.dtype();
}

}  // namespace

Variable operator+(const Variable& a, const Variable& b) { return apply(kFormula<Add>, a, b); }
Variable operator+(const Variable& a, Scalar b) { return apply(kFormula<Add>, a, b); }
Variable operator+(Scalar a, const Variable& b) { return apply(kFormula<Add>, a, b); }
Variable operator-(const Variable& a, const Variable& b) { return apply(kFormula<Sub>, a, b); }
Variable operator-(const Variable& a, Scalar b) { return apply(kFormula<Sub>, a, b); }
Variable operator-(Scalar a, const Variable& b) { return apply(kFormula<Sub>, a, b); }
Variable operator*(const Variable& a, const Variable& b) { return apply(kFormula<Mul>, a, b); }
Variable operator*(const Variable& a, Scalar b) { return apply(kFormula<Mul>, a, b); }
Variable operator*(Scalar a, const Variable& b) { return apply(kFormula<Mul>, a, b); }
Variable operator/(const Variable& a, const Variable& b) { return apply(kFormula<Div>, a, b); }
Variable operator/(const Variable& a, Scalar b) { return apply(kFormula<Div>, a, b); }
Variable operator/(Scalar a, const Variable& b) { return apply(kFormula<Div>, a, b); }
Variable operator-(const Variable& x) { return apply(kFormula<Neg>, x); }

Variable pow(const Variable& base, const Variable& exponent) {
  return apply(kFormula<Pow>, base, exponent);
}
Variable pow(const Variable& base, Scalar exponent) { return apply(kFormula<Pow>, base, exponent); }
Variable pow(Scalar base, const Variable& exponent) { return apply(kFormula<Pow>, base, exponent); }

Variable minimum(const Variable& a, const Variable& b) {
  return apply(kFormula<Extreme<false>>, a, b);
}
Variable maximum(const Variable& a, const Variable& b) {
  return apply(kFormula<Extreme<true>>, a, b);
}

Variable minimum(const Variable& a, Scalar b) {
  return apply(kFormula<Extreme<false>>, a, upper_bound_for("minimum", dtype_for("minimum", a), b));
}
Variable maximum(const Variable& a, Scalar b) {
  return apply(kFormula<Extreme<true>>, a, lower_bound_for("maximum", dtype_for("maximum", a), b));
}

Variable abs(const Variable& x) { return apply(kFormula<Abs>, x); }
Variable exp(const Variable& x) { return apply(kFormula<Exp>, x); }
Variable log(const Variable& x) { return apply(kFormula<Log>, x); }
Variable sqrt(const Variable& x) { return apply(kFormula<Sqrt>, x); }
Variable tanh(const Variable& x) { return apply(kFormula<Tanh>, x); }
Variable sigmoid(const Variable& x) { return apply(kFormula<Sigmoid>, x); }
Variable relu(const Variable& x) { return apply(kFormula<Relu>, x); }

Variable clamp(const Variable& x, Scalar min, Scalar max) {
  const auto [low, high] = clamp_bounds_for(dtype_for("clamp", x), min, max);
  return apply(kFormula<ClampAbove>, apply(kFormula<ClampBelow>, x, low), high);
}

void operator+=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Add>, x, y); }
void operator+=(const Variable& x, Scalar y) { apply_in_place(kFormula<Add>, x, y); }
void operator-=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Sub>, x, y); }
void operator-=(const Variable& x, Scalar y) { apply_in_place(kFormula<Sub>, x, y); }
void operator*=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Mul>, x, y); }
void operator*=(const Variable& x, Scalar y) { apply_in_place(kFormula<Mul>, x, y); }
void operator/=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Div>, x, y); }
void operator/=(const Variable& x, Scalar y) { apply_in_place(kFormula<Div>, x, y); }

void in_place::exp(const Variable& x) { apply_in_place(kFormula<Exp>, x); }
void in_place::tanh(const Variable& x) { apply_in_place(kFormula<Tanh>, x); }
void in_place::sigmoid(const Variable& x) { apply_in_place(kFormula<Sigmoid>, x); }
void in_place::relu(const Variable& x) { apply_in_place(kFormula<Relu>, x); }

void in_place::clamp(const Variable& x, Scalar min, Scalar max) {
  const auto [low, high] = clamp_bounds_for(dtype_for("clamp", x), min, max);
  apply_in_place(kFormula<ClampBelow>, x, low);
  apply_in_place(kFormula<ClampAbove>, x, high);
}

void in_place::copy(const Variable& x, const Variable& source) {
  apply_in_place(kFormula<Copy>, x, source);
}
void in_place::fill(const Variable& x, Scalar value) {
  static constexpr Formula kFill = [] {
    Formula copy = kFormula<Copy>;
    copy.name = "fill";
    return copy;
  }();
  require_defined(kFill.name, x);
  require_fit(kFill.name, x.dtype(), value);
  apply_in_place(kFill, x, value);
}

}  // namespace reel
