#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include <reel/autograd/variable.h>
#include <reel/backend/scratch.h>

// Users' formulas are compiled without nvcc, and without knowing the machine. So they run on
// symbols, which only record what is done to them, and a kernel then follows that program.
namespace reel::detail {

class Recording;

// It is apart so that no other code in `detail` finds these functions for tensors or numbers.
namespace symbolic {

class Symbol;
using Symbols = ScratchVector<Symbol>;

/// A plain number, or a float or a mask of this thread's recording. Its functions are the ops of
/// the same names, with their rules for dtypes and shapes. They are found through their arguments,
/// so that an op such as `relu` stays one function that can be passed around.
class Symbol {
 public:
  /// Zero, or that number.
  Symbol() = default;
  template <std::convertible_to<double> Number>
  Symbol(const Number& number) : number_(static_cast<double>(number)) {}
  Symbol(Scalar number) : number_(number.to_double()) {}
  /// These two become inputs of the recording.
  Symbol(const Variable& input);
  Symbol(const Tensor& input) : Symbol(Variable(input)) {}

  explicit operator bool() const = delete;  // A formula cannot branch on a value: use where.

  DType dtype() const;
  Shape shape() const;
  Symbol detach() const;

  friend Symbol operator+(Symbol a, Symbol b);
  friend Symbol operator-(Symbol a, Symbol b);
  friend Symbol operator*(Symbol a, Symbol b);
  friend Symbol operator/(Symbol a, Symbol b);
  friend Symbol operator-(Symbol x);
  /// As for a C++ number, they change no copy of it.
  Symbol& operator+=(Symbol other) { return *this = *this + other; }
  Symbol& operator-=(Symbol other) { return *this = *this - other; }
  Symbol& operator*=(Symbol other) { return *this = *this * other; }
  Symbol& operator/=(Symbol other) { return *this = *this / other; }

  friend Symbol floor_divide(Symbol a, Symbol b);
  friend Symbol remainder(Symbol a, Symbol b);
  friend Symbol floor(Symbol x);
  friend Symbol ceil(Symbol x);
  friend Symbol round(Symbol x);
  friend Symbol sign(Symbol x);
  friend Symbol lerp(Symbol start, Symbol end, Symbol weight);
  friend Symbol nan_to_num(Symbol x, double nan, std::optional<double> posinf,
                           std::optional<double> neginf);
  friend Symbol nan_to_num(Symbol x, double nan = 0, std::optional<double> posinf = {}) {
    return nan_to_num(x, nan, posinf, {});
  }
  friend Symbol pow(Symbol base, Symbol exponent);
  friend Symbol minimum(Symbol a, Symbol b);
  friend Symbol maximum(Symbol a, Symbol b);
  friend Symbol clamp(Symbol x, Scalar min, Scalar max);
  friend Symbol abs(Symbol x);
  friend Symbol exp(Symbol x);
  friend Symbol log(Symbol x);
  friend Symbol sqrt(Symbol x);
  friend Symbol rsqrt(Symbol x);
  friend Symbol log1p(Symbol x);
  friend Symbol expm1(Symbol x);
  friend Symbol sin(Symbol x);
  friend Symbol cos(Symbol x);
  friend Symbol atan2(Symbol y, Symbol x);
  friend Symbol lgamma(Symbol x);
  friend Symbol digamma(Symbol x);
  friend Symbol erf(Symbol x);
  friend Symbol erfc(Symbol x);
  friend Symbol tanh(Symbol x);
  friend Symbol sigmoid(Symbol x);
  friend Symbol relu(Symbol x);
  friend Symbol gelu(Symbol x);
  friend Symbol gelu_tanh(Symbol x);
  friend Symbol silu(Symbol x);
  friend Symbol leaky_relu(Symbol x, double negative_slope);
  friend Symbol leaky_relu(Symbol x) { return leaky_relu(x, 0.01); }
  /// Where x has more than two axes, slopes for each channel are an input.
  friend Symbol prelu(Symbol x, Symbol weight);
  friend Symbol elu(Symbol x, double alpha);
  friend Symbol elu(Symbol x) { return elu(x, 1); }
  friend Symbol relu6(Symbol x);
  friend Symbol hardswish(Symbol x);
  friend Symbol logsigmoid(Symbol x);
  /// Of an input alone.
  friend Symbol glu(Symbol x, int axis);
  friend Symbol glu(Symbol x) { return glu(x, -1); }
  friend Symbol softplus(Symbol x, double beta, double threshold);
  friend Symbol softplus(Symbol x, double beta = 1) { return softplus(x, beta, 20); }

  friend Symbol operator==(Symbol a, Symbol b);
  friend Symbol operator!=(Symbol a, Symbol b);
  friend Symbol operator<(Symbol a, Symbol b);
  friend Symbol operator<=(Symbol a, Symbol b);
  friend Symbol operator>(Symbol a, Symbol b) { return b < a; }
  friend Symbol operator>=(Symbol a, Symbol b) { return b <= a; }
  friend Symbol isnan(Symbol x);
  friend Symbol isinf(Symbol x);
  friend Symbol isfinite(Symbol x);

  friend Symbol operator&(Symbol a, Symbol b);
  friend Symbol operator|(Symbol a, Symbol b);
  friend Symbol operator^(Symbol a, Symbol b);
  friend Symbol operator~(Symbol x);

  friend Symbol where(Symbol mask, Symbol yes, Symbol no);
  friend Symbol masked_fill(Symbol x, Symbol mask, Scalar value);
  /// To a float dtype or to boolean.
  friend Symbol cast(Symbol x, DType dtype);
  /// Of an input alone.
  friend Symbols chunk(Symbol x, int64_t count, int axis);
  friend Symbols chunk(Symbol x, int64_t count) { return chunk(x, count, 0); }

 private:
  friend Recording;

  double number_ = 0;
  uint32_t recording_ = 0;  // Its serial number, or 0 for a plain number.
  uint16_t place_ = 0;
};

}  // namespace symbolic

using symbolic::Symbol;
using symbolic::Symbols;

}  // namespace reel::detail
