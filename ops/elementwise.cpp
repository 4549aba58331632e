#include <reel/ops/elementwise.h>

#include <cmath>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/formulas/elementwise.h>
#include <reel/ops/internal/formula_table.h>

namespace reel {

using namespace detail;
using namespace detail::formulas;

Variable operator+(const Variable& a, const Variable& b) { return apply(kFormula<Add>, a, b); }
Variable operator+(const Variable& a, double b) { return apply(kFormula<Add>, a, b); }
Variable operator+(double a, const Variable& b) { return apply(kFormula<Add>, a, b); }
Variable operator-(const Variable& a, const Variable& b) { return apply(kFormula<Sub>, a, b); }
Variable operator-(const Variable& a, double b) { return apply(kFormula<Sub>, a, b); }
Variable operator-(double a, const Variable& b) { return apply(kFormula<Sub>, a, b); }
Variable operator*(const Variable& a, const Variable& b) { return apply(kFormula<Mul>, a, b); }
Variable operator*(const Variable& a, double b) { return apply(kFormula<Mul>, a, b); }
Variable operator*(double a, const Variable& b) { return apply(kFormula<Mul>, a, b); }
Variable operator/(const Variable& a, const Variable& b) { return apply(kFormula<Div>, a, b); }
Variable operator/(const Variable& a, double b) { return apply(kFormula<Div>, a, b); }
Variable operator/(double a, const Variable& b) { return apply(kFormula<Div>, a, b); }
Variable operator-(const Variable& x) { return apply(kFormula<Neg>, x); }

Variable pow(const Variable& base, const Variable& exponent) {
  return apply(kFormula<Pow>, base, exponent);
}
Variable pow(const Variable& base, double exponent) { return apply(kFormula<Pow>, base, exponent); }
Variable pow(double base, const Variable& exponent) { return apply(kFormula<Pow>, base, exponent); }

Variable minimum(const Variable& a, const Variable& b) {
  return apply(kFormula<Extreme<false>>, a, b);
}
Variable maximum(const Variable& a, const Variable& b) {
  return apply(kFormula<Extreme<true>>, a, b);
}

Variable minimum(const Variable& a, double b) { return apply(kFormula<Extreme<false>>, a, b); }
Variable maximum(const Variable& a, double b) { return apply(kFormula<Extreme<true>>, a, b); }

Variable abs(const Variable& x) { return apply(kFormula<Abs>, x); }
Variable exp(const Variable& x) { return apply(kFormula<Exp>, x); }
Variable log(const Variable& x) { return apply(kFormula<Log>, x); }
Variable sqrt(const Variable& x) { return apply(kFormula<Sqrt>, x); }
Variable tanh(const Variable& x) { return apply(kFormula<Tanh>, x); }
Variable sigmoid(const Variable& x) { return apply(kFormula<Sigmoid>, x); }
Variable relu(const Variable& x) { return apply(kFormula<Relu>, x); }

Variable clamp(const Variable& x, double min, double max) {
  require_bounds("clamp", min, max);
  return apply(kFormula<ClampAbove>, apply(kFormula<ClampBelow>, x, min), max);
}

void operator+=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Add>, x, y); }
void operator+=(const Variable& x, double y) { apply_in_place(kFormula<Add>, x, y); }
void operator-=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Sub>, x, y); }
void operator-=(const Variable& x, double y) { apply_in_place(kFormula<Sub>, x, y); }
void operator*=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Mul>, x, y); }
void operator*=(const Variable& x, double y) { apply_in_place(kFormula<Mul>, x, y); }
void operator/=(const Variable& x, const Variable& y) { apply_in_place(kFormula<Div>, x, y); }
void operator/=(const Variable& x, double y) { apply_in_place(kFormula<Div>, x, y); }

void in_place::exp(const Variable& x) { apply_in_place(kFormula<Exp>, x); }
void in_place::tanh(const Variable& x) { apply_in_place(kFormula<Tanh>, x); }
void in_place::sigmoid(const Variable& x) { apply_in_place(kFormula<Sigmoid>, x); }
void in_place::relu(const Variable& x) { apply_in_place(kFormula<Relu>, x); }

void in_place::clamp(const Variable& x, double min, double max) {
  require_bounds("clamp", min, max);
  apply_in_place(kFormula<ClampBelow>, x, min);
  apply_in_place(kFormula<ClampAbove>, x, max);
}

void in_place::copy(const Variable& x, const Variable& source) {
  apply_in_place(kFormula<Copy>, x, source);
}
void in_place::fill(const Variable& x, double value) {
  static constexpr Formula kFill = [] {
    Formula copy = kFormula<Copy>;
    copy.name = "fill";
    return copy;
  }();
  apply_in_place(kFill, x, value);
}

}  // namespace reel
