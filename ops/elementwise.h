#pragma once

#include <reel/autograd/variable.h>

// Ops on each element, for f32 and f64. Two variables have the same dtype and broadcast as in
// NumPy; a plain number takes the variable's dtype. Results at NaN, infinities and zero are IEEE's.
namespace reel {

Variable operator+(const Variable& a, const Variable& b);
Variable operator+(const Variable& a, double b);
Variable operator+(double a, const Variable& b);
Variable operator-(const Variable& a, const Variable& b);
Variable operator-(const Variable& a, double b);
Variable operator-(double a, const Variable& b);
Variable operator*(const Variable& a, const Variable& b);
Variable operator*(const Variable& a, double b);
Variable operator*(double a, const Variable& b);
Variable operator/(const Variable& a, const Variable& b);
Variable operator/(const Variable& a, double b);
Variable operator/(double a, const Variable& b);
Variable operator-(const Variable& x);

/// The base's gradient is 0 where the exponent is 0, and the exponent's is 0 where the base is 0
/// and the exponent is not negative.
Variable pow(const Variable& base, const Variable& exponent);
Variable pow(const Variable& base, double exponent);
Variable pow(double base, const Variable& exponent);

Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
Variable tanh(const Variable& x);
Variable sigmoid(const Variable& x);
/// The gradient at 0 is 0.
Variable relu(const Variable& x);
/// Needs min <= max; either may be infinite. The gradient at a bound is 0.
Variable clamp(const Variable& x, double min, double max);

/// Converts as `Tensor::to` does, between any dtypes. Gradients flow between float dtypes.
Variable cast(const Variable& x, DType dtype);

}  // namespace reel
