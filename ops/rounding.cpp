// The element-wise functions that jump: rounding, signs, and division with a remainder.

#include <reel/kernels/formulas/elements.h>
#include <reel/kernels/formulas/rounding.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/formula_table.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/numbers.h>

namespace reel {
namespace detail {
namespace {

using formulas::Remainder;
using formulas::ToWhole;

constexpr const char* kFloorDivide = "floor_divide";

constexpr Formula to_whole_named(const char* name) {
  Formula formula = kFormula<ToWhole>;
  formula.name = name;
  return formula;
}
constexpr Formula kFloorFormula = to_whole_named("floor"), kCeilFormula = to_whole_named("ceil");

[[noreturn]] void fail_zero_divisor(const char* op, DType dtype) {
  fail("{}: a divisor of {} values is 0; integers have no such quotient", op, dtype);
}

void require_divisor(const char* op, const Variable& a, const Variable& b) {
  require_dense(op, Inputs<>(std::array{&a, &b}));
  if (is_floating(a.dtype()) && is_floating(b.dtype())) return;
  require_same_dtype(op, a.value(), b.value());
  if (any(b == 0).item<bool>()) fail_zero_divisor(op, a.dtype());
}

void require_divisor(const char* op, const Variable& a, Scalar b) {
  require_dense(op, a);
  if (!is_floating(a.dtype()) && b.to_double() == 0) fail_zero_divisor(op, a.dtype());
}

DType dividing_dtype(const Variable& x) {
  if (x.dtype() == DType::boolean) require_float(kFloorDivide, x.value());
  return is_floating(x.dtype()) ? widened(x.dtype()) : DType::i64;
}

Variable divided_down(const Variable& a, const Variable& b, DType dtype) {
  const DType wide = dividing_dtype(a);
  return run_watched(kFloorDivide, std::array{&a, &b}, [&]() -> Variable {
    return map_tensors(kFloorDivide, kElementKernels<formulas::FloorDivide>, wide, dtype,
                       {a.value(), b.value()});
  });
}

}  // namespace
}  // namespace detail

using namespace detail;

Variable floor(const Variable& x) { return apply(kFloorFormula, x, ToWhole::kDown); }
Variable ceil(const Variable& x) { return apply(kCeilFormula, x, ToWhole::kUp); }
Variable round(const Variable& x) { return apply(kFormula<ToWhole>, x, ToWhole::kNearest); }
Variable sign(const Variable& x) { return apply(kFormula<formulas::Sign>, x); }

Variable floor_divide(const Variable& a, const Variable& b) {
  require_divisor(kFloorDivide, a, b);
  return divided_down(a, b, result_dtype(kFloorDivide, Precision::same, std::array{&a, &b}));
}

Variable floor_divide(const Variable& a, Scalar b) {
  require_divisor(kFloorDivide, a, b);
  return divided_down(a, as_element(kFloorDivide, b, dividing_dtype(a), a.device()), a.dtype());
}

Variable remainder(const Variable& a, const Variable& b) {
  require_divisor(Remainder::name, a, b);
  return apply(kFormula<Remainder>, a, b);
}

// Beside integers, a number that wrapped around would give another remainder.
Variable remainder(const Variable& a, Scalar b) {
  require_divisor(Remainder::name, a, b);
  if (!is_floating(a.dtype())) require_fit(Remainder::name, a.dtype(), b);
  return apply(kFormula<Remainder>, a, b);
}

Variable remainder(Scalar a, const Variable& b) {
  require_dense(Remainder::name, b);
  if (is_floating(b.dtype())) return apply(kFormula<Remainder>, a, b);
  return remainder(as_element(Remainder::name, a, b.dtype(), b.device()), b);
}

}  // namespace reel
