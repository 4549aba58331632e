#include <cmath>

#include <reel/backend/internal/mixing.h>
#include <reel/kernels/formulas.h>
#include <reel/kernels/formulas/elements.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/ops/internal/bounds.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>

namespace reel {
namespace detail {
namespace {

// Of any dtypes.
Tensor booleans_from(const char* op, const MapKernels& kernels, const Variable& a,
                     const Variable& b) {
  const std::array inputs{&a, &b};
  require_dense(op, Inputs<>(inputs));
  const DType common = common_dtype(a.dtype(), b.dtype());
  const auto compute = [&]() -> Variable {
    return map_tensors(op, kernels, is_half(common) ? DType::f32 : common, DType::boolean,
                       {a.value(), b.value()});
  };
  return run_watched(op, inputs, compute).value();
}

template <class Relation>
Tensor compare(const char* op, const Variable& a, const Variable& b) {
  const std::array inputs{&a, &b};
  require_dense(op, Inputs<>(inputs));
  if (is_floating(a.dtype()) != is_floating(b.dtype()))
    require_same_dtype(op, a.value(), b.value());
  result_dtype(op, Precision::same, inputs);
  return booleans_from(op, kElementKernels<Relation>, a, b);
}

Tensor to_compare_with(const char* op, const Variable& x, Scalar number) {
  require_dense(op, x);
  const double real = number.to_double();
  if (is_compared_as(x.dtype(), number)) return as_element(op, number, x.dtype(), x.device());
  // A large i64 rounds up to 2^63, which it is below.
  const bool is_above_all = !is_floating(x.dtype()) && real >= 0x1p63;
  return as_element(op, is_above_all ? INFINITY : real, DType::f64, x.device());
}

template <class Relation>
Tensor compare(const char* op, const Variable& a, Scalar b) {
  return booleans_from(op, kElementKernels<Relation>, a, to_compare_with(op, a, b));
}

template <class Relation>
Tensor compare(const char* op, Scalar a, const Variable& b) {
  return booleans_from(op, kElementKernels<Relation>, to_compare_with(op, b, a), b);
}

Variable booleans(const char* op, const Variable& x, size_t input) {
  require_dense(op, x, input);
  require_boolean(op, x.value());
  return x;
}

// Of booleans, the maximum is their or, and the minimum their and.
template <bool IsMaximum>
Tensor extreme_of(const char* op, const Variable& a, const Variable& b) {
  return booleans_from(op, kFormulaKernels<formulas::Extreme<IsMaximum>>.of_integers,
                       booleans(op, a, 0), booleans(op, b, 1));
}

}  // namespace
}  // namespace detail

using detail::booleans;
using detail::compare;
using detail::formulas::AtMost;
using detail::formulas::Equal;
using detail::formulas::Less;
using detail::formulas::Unequal;

Tensor operator==(const Variable& a, const Variable& b) { return compare<Equal>("eq", a, b); }
Tensor operator==(const Variable& a, Scalar b) { return compare<Equal>("eq", a, b); }
Tensor operator==(Scalar a, const Variable& b) { return compare<Equal>("eq", a, b); }
Tensor operator!=(const Variable& a, const Variable& b) { return compare<Unequal>("ne", a, b); }
Tensor operator!=(const Variable& a, Scalar b) { return compare<Unequal>("ne", a, b); }
Tensor operator!=(Scalar a, const Variable& b) { return compare<Unequal>("ne", a, b); }
Tensor operator<(const Variable& a, const Variable& b) { return compare<Less>("lt", a, b); }
Tensor operator<(const Variable& a, Scalar b) { return compare<Less>("lt", a, b); }
Tensor operator<(Scalar a, const Variable& b) { return compare<Less>("lt", a, b); }
Tensor operator<=(const Variable& a, const Variable& b) { return compare<AtMost>("le", a, b); }
Tensor operator<=(const Variable& a, Scalar b) { return compare<AtMost>("le", a, b); }
Tensor operator<=(Scalar a, const Variable& b) { return compare<AtMost>("le", a, b); }
Tensor operator>(const Variable& a, const Variable& b) { return compare<Less>("gt", b, a); }
Tensor operator>(const Variable& a, Scalar b) { return compare<Less>("gt", b, a); }
Tensor operator>(Scalar a, const Variable& b) { return compare<Less>("gt", b, a); }
Tensor operator>=(const Variable& a, const Variable& b) { return compare<AtMost>("ge", b, a); }
Tensor operator>=(const Variable& a, Scalar b) { return compare<AtMost>("ge", b, a); }
Tensor operator>=(Scalar a, const Variable& b) { return compare<AtMost>("ge", b, a); }

Tensor isnan(const Variable& x) { return compare<Unequal>("isnan", x, x); }

Tensor isinf(const Variable& x) {
  return compare<Equal>("isinf", x, INFINITY) | compare<Equal>("isinf", x, -INFINITY);
}

Tensor isfinite(const Variable& x) {
  return compare<Less>("isfinite", x, INFINITY) & compare<Less>("isfinite", -INFINITY, x);
}

Tensor operator&(const Variable& a, const Variable& b) {
  return detail::extreme_of<false>("and", a, b);
}

Tensor operator|(const Variable& a, const Variable& b) {
  return detail::extreme_of<true>("or", a, b);
}

Tensor operator^(const Variable& a, const Variable& b) {
  return compare<Unequal>("xor", booleans("xor", a, 0), booleans("xor", b, 1));
}

Tensor operator~(const Variable& x) { return compare<Equal>("not", booleans("not", x, 0), 0.0); }

}  // namespace reel
