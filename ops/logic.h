#pragma once

#include <reel/autograd/variable.h>

// Boolean masks of dense variables, and choosing by them. Operands broadcast. In a comparison, a
// number is rounded to a float variable's dtype, though never to 0 or an infinity, and is compared
// exactly with integers.
namespace reel {

/// Of one float dtype, or of any integers. Only != holds for NaN.
Tensor operator==(const Variable& a, const Variable& b);
Tensor operator==(const Variable& a, Scalar b);
Tensor operator==(Scalar a, const Variable& b);
Tensor operator!=(const Variable& a, const Variable& b);
Tensor operator!=(const Variable& a, Scalar b);
Tensor operator!=(Scalar a, const Variable& b);
Tensor operator<(const Variable& a, const Variable& b);
Tensor operator<(const Variable& a, Scalar b);
Tensor operator<(Scalar a, const Variable& b);
Tensor operator<=(const Variable& a, const Variable& b);
Tensor operator<=(const Variable& a, Scalar b);
Tensor operator<=(Scalar a, const Variable& b);
Tensor operator>(const Variable& a, const Variable& b);
Tensor operator>(const Variable& a, Scalar b);
Tensor operator>(Scalar a, const Variable& b);
Tensor operator>=(const Variable& a, const Variable& b);
Tensor operator>=(const Variable& a, Scalar b);
Tensor operator>=(Scalar a, const Variable& b);

/// Of any dtype. Integers are always finite.
Tensor isnan(const Variable& x);
Tensor isinf(const Variable& x);
Tensor isfinite(const Variable& x);

/// And, or, exclusive or and not, of booleans.
Tensor operator&(const Variable& a, const Variable& b);
Tensor operator|(const Variable& a, const Variable& b);
Tensor operator^(const Variable& a, const Variable& b);
Tensor operator~(const Variable& x);

/// `yes` where the boolean mask holds, and else `no`, in any dtype. The gradient of an element that
/// is not chosen is 0. A number is rounded to a float variable's dtype, and must be within its
/// range or infinite; any other dtype must hold it exactly.
Variable where(const Variable& mask, const Variable& yes, const Variable& no);
Variable where(const Variable& mask, const Variable& yes, Scalar no);
Variable where(const Variable& mask, Scalar yes, const Variable& no);
/// In f32, so it throws for an integer that f32 would round.
Variable where(const Variable& mask, Scalar yes, Scalar no);

/// x, with `value` where the mask holds. The mask broadcasts to x's shape.
Variable masked_fill(const Variable& x, const Variable& mask, Scalar value);

/// Zeros above, or below, a diagonal of the last two axes. Diagonal 1 is just above the main one.
Variable tril(const Variable& x, int64_t diagonal = 0);
Variable triu(const Variable& x, int64_t diagonal = 0);

}  // namespace reel
