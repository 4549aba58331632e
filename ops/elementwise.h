#pragma once

#include <optional>

#include <reel/autograd/variable.h>

// Ops on each element of floats. +, - and * also take integers, which wrap around, and so do `abs`,
// `relu`, `minimum`, `maximum`, `clamp`, `sign`, the roundings, `floor_divide` and `remainder`. Two
// variables have the same dtype and broadcast as in NumPy. Beside floats a plain number may be
// outside their range, since only the result is rounded. Beside integers it is whole and keeps all
// its digits. Results at NaN, infinities, overflow, denormals and zero are IEEE's.
//
// A bound for `clamp`, `minimum` or `maximum` that the dtype cannot hold stands for the end of the
// dtype's range if no element could pass it, and is an Error otherwise.
//
// `exp` is within 2 epsilons of the true value, and `log`, `log1p`, `expm1`, `erf`, `tanh` and
// `sigmoid` are within 4. `sin` and `cos` have an absolute error of at most 4 epsilons. `erfc` is
// within 5, and without fused multiply-add has x^2 / 2 more in its right tail.
//
// A sparse variable stays sparse through an op that keeps zero at zero, which includes multiplying
// and dividing it by a one-element variable. Any other op needs `to_dense` first.
namespace reel {

/// The result is always in new memory.
Variable operator+(const Variable& a, const Variable& b);
Variable operator+(const Variable& a, Scalar b);
Variable operator+(Scalar a, const Variable& b);
Variable operator-(const Variable& a, const Variable& b);
Variable operator-(const Variable& a, Scalar b);
Variable operator-(Scalar a, const Variable& b);
Variable operator*(const Variable& a, const Variable& b);
Variable operator*(const Variable& a, Scalar b);
Variable operator*(Scalar a, const Variable& b);
Variable operator/(const Variable& a, const Variable& b);
Variable operator/(const Variable& a, Scalar b);
Variable operator/(Scalar a, const Variable& b);
Variable operator-(const Variable& x);

/// The quotient, rounded down like Python's `//`, of dense variables. It has no gradient. An
/// integer divisor of 0 is an Error, and looking for one in a variable waits for a GPU.
Variable floor_divide(const Variable& a, const Variable& b);
Variable floor_divide(const Variable& a, Scalar b);
/// What that leaves, with the divisor's sign like Python's `%`. It takes and refuses the same
/// variables, and has gradients. Beside integers, a plain number must fit their dtype.
Variable remainder(const Variable& a, const Variable& b);
Variable remainder(const Variable& a, Scalar b);
Variable remainder(Scalar a, const Variable& b);

/// The whole number below, above or nearest, in x's dtype; a tie goes to the even one. Their
/// gradient is 0.
Variable floor(const Variable& x);
Variable ceil(const Variable& x);
Variable round(const Variable& x);
/// -1, 0 or 1, and 0 for NaN. Its gradient is 0.
Variable sign(const Variable& x);

/// start + weight (end - start), of dense variables. A weight of 1 gives exactly `end`.
Variable lerp(const Variable& start, const Variable& end, const Variable& weight);
Variable lerp(const Variable& start, const Variable& end, Scalar weight);

/// A dense x with these numbers, which fit its dtype, in place of NaN and the infinities. By
/// default, those become the dtype's greatest and least numbers. What is replaced has a gradient
/// of 0, and integers are copied.
Variable nan_to_num(const Variable& x, double nan = 0, std::optional<double> posinf = {},
                    std::optional<double> neginf = {});

/// The base's gradient is 0 where the exponent is 0, and the exponent's is 0 where the base is 0
/// and the exponent is not negative.
Variable pow(const Variable& base, const Variable& exponent);
Variable pow(const Variable& base, Scalar exponent);
Variable pow(Scalar base, const Variable& exponent);

/// NaN if either is. Tied operands share the gradient.
Variable minimum(const Variable& a, const Variable& b);
Variable minimum(const Variable& a, Scalar b);
Variable maximum(const Variable& a, const Variable& b);
Variable maximum(const Variable& a, Scalar b);

/// The gradient at 0 is 0.
Variable abs(const Variable& x);
/// The log and the root of a negative number are NaN.
Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
/// 1 / sqrt(x).
Variable rsqrt(const Variable& x);
/// log(1 + x) and exp(x) - 1, accurate near 0.
Variable log1p(const Variable& x);
Variable expm1(const Variable& x);
/// Of radians.
Variable sin(const Variable& x);
Variable cos(const Variable& x);
/// The angle of the point (x, y), from -pi to pi. Its gradients at the origin are 0.
Variable atan2(const Variable& y, const Variable& x);
/// The log of the gamma function's absolute value, and the derivative of that.
Variable lgamma(const Variable& x);
Variable digamma(const Variable& x);
/// The error function, from -1 to 1.
Variable erf(const Variable& x);
/// 1 - erf(x), accurate for large x.
Variable erfc(const Variable& x);
/// From -1 to 1.
Variable tanh(const Variable& x);
/// 1 / (1 + exp(-x)). It gives 0 where exp(-x) overflows.
Variable sigmoid(const Variable& x);
/// max(x, 0). The gradient at 0 is 0.
Variable relu(const Variable& x);
/// Needs min <= max; either may be infinite. The gradient at a bound is 0.
Variable clamp(const Variable& x, Scalar min, Scalar max);

// In-place ops, on dense variables. All copies and views of `x` see the write, and their gradients
// follow it; where they could not, it is an Error. The other operand broadcasts to x's shape. Hooks
// stay with the value that they were registered on, while attributes, a stop and `retain_grad` stay
// with the variable.
//
// It is an Error to record a write to a leaf that needs a gradient or to a view of one, to a view
// that was made inside `NoGrad` or by `expand`, or to a constant whose Tensor is also held
// elsewhere. So is using a view from `expand` after a recorded write to its base. Other writes
// through `detach()` or a Tensor, and those inside `NoGrad`, are not recorded. They only raise the
// version, which protects saved values.

/// They return nothing, so they do not chain.
void operator+=(const Variable& x, const Variable& y);
void operator+=(const Variable& x, Scalar y);
void operator-=(const Variable& x, const Variable& y);
void operator-=(const Variable& x, Scalar y);
void operator*=(const Variable& x, const Variable& y);
void operator*=(const Variable& x, Scalar y);
void operator/=(const Variable& x, const Variable& y);
void operator/=(const Variable& x, Scalar y);

namespace in_place {

/// As the ops of the same names.
void exp(const Variable& x);
void tanh(const Variable& x);
void sigmoid(const Variable& x);
void relu(const Variable& x);
void clamp(const Variable& x, Scalar min, Scalar max);
/// Of the same dtype. With a view for `x`, it assigns to a part of a variable.
void copy(const Variable& x, const Variable& source);
/// Sets every element to a number that fits, as in `where`. The old values get a gradient of 0.
void fill(const Variable& x, Scalar value);

}  // namespace in_place

}  // namespace reel
