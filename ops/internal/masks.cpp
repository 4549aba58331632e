#include <reel/ops/elementwise.h>
#include <reel/ops/internal/formula_table.h>

namespace reel::detail {
namespace {

template <class V>
auto ones_where(const auto& mask) {
  return where(mask, std::remove_cvref_t<V>(1), 0);
}

struct Equal {
  static constexpr const char* name = "equal";
  static constexpr Reads flat_in = kA | kB;
  static auto value(const auto& a, const auto& b) { return ones_where<decltype(a)>(a == b); }
};

struct LessEqual {
  static constexpr const char* name = "less_equal";
  static constexpr Reads flat_in = kA | kB;
  static auto value(const auto& a, const auto& b) { return ones_where<decltype(a)>(a <= b); }
};

struct ZeroWhere {
  static constexpr const char* name = "zero_where";
  static constexpr Reads flat_in = kA, b_reads = kA;
  static auto value(const auto& a, const auto& b) { return zero_where(a == 1, b); }
  static auto grad_b(const auto& grad, const auto& at) { return zero_where(at.a == 1, grad); }
};

}  // namespace

Variable operator==(const Variable& a, const Variable& b) { return apply(kFormula<Equal>, a, b); }
Variable operator==(const Variable& a, double b) { return apply(kFormula<Equal>, a, b); }
Variable operator<=(const Variable& a, const Variable& b) {
  return apply(kFormula<LessEqual>, a, b);
}
Variable operator<=(const Variable& a, double b) { return apply(kFormula<LessEqual>, a, b); }
Variable operator<=(double a, const Variable& b) { return apply(kFormula<LessEqual>, a, b); }
Variable operator&(const Variable& a, const Variable& b) { return a * b; }
Variable operator|(const Variable& a, const Variable& b) { return 1 <= a + b; }
Variable is_nan(const Variable& x) { return (x == x) == 0; }  // NOLINT(misc-redundant-expression)
Variable zero_where(const Variable& mask, const Variable& x) {
  return apply(kFormula<ZeroWhere>, mask, x);
}

}  // namespace reel::detail
