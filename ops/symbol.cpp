#include <reel/ops/symbol.h>

#include <cmath>

#include <reel/backend/internal/mixing.h>
#include <reel/ops/internal/bounds.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/recording.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail::symbolic {
namespace {

Symbol note_on_floats(const char* op, Operation operation, Symbol a, Symbol b) {
  Recording& recording = Recording::current();
  const DType dtype = recording.dtype_of_both(op, a, b);
  if (!is_floating(dtype)) require_float(op, recording.stand_in(Recording::number_in(a) ? b : a));
  return recording.note(op, operation, dtype, a, b);
}

template <class Function>
Symbol note_formula(Symbol a, Symbol b) {
  return note_on_floats(Function::name, kValueOf<Function>, a, b);
}

template <class Function>
Symbol note_formula(Symbol x) {
  return note_formula<Function>(x, 0);
}

template <bool IsMaximum>
Symbol note_extreme(Symbol a, Symbol b) {
  using Function = formulas::Extreme<IsMaximum>;
  const DType dtype = Recording::current().dtype_of_both(Function::name, a, b);
  for (Symbol* each : {&a, &b}) {
    if (const std::optional<double> bound = Recording::number_in(*each))
      *each = (IsMaximum ? lower_bound_for : upper_bound_for)(Function::name, dtype, *bound);
  }
  return note_formula<Function>(a, b);
}

Symbol note_to_whole(const char* op, Symbol x, int direction) {
  return note_on_floats(op, kValueOf<formulas::ToWhole>, x, direction);
}

// In which prelu's slopes broadcast to x.
Shape shape_of_slopes(const Shape& x, const Shape& weight) {
  const int64_t channels = x.rank() < 2 ? 1 : x[1];
  if (weight.rank() > 1 || (weight.numel() != 1 && weight.numel() != channels)) {
    fail("prelu: the input is {} and the weight {}; it must hold one slope, or be [{}]", x, weight,
         channels);
  }
  if (weight.numel() == 1) return x.rank() == 0 ? Shape() : weight;
  Shape shape = weight;
  while (shape.rank() < x.rank() - 1) shape.push_back(1);
  return shape;
}

Operation rounding_to(DType dtype) {
  if (dtype == DType::f32) return Operation::round_to_f32;
  return dtype == DType::f16 ? Operation::round_to_f16 : Operation::round_to_bf16;
}

// It sees what single ops would have stored, so that `minimum(x, 0.1) <= 0.1` holds in halves too.
Symbol note_comparison(const char* op, Operation operation, Symbol a, Symbol b) {
  Recording& recording = Recording::current();
  const DType dtype = recording.dtype_of_both(op, a, b);
  for (Symbol* each : {&a, &b}) {
    const std::optional<double> number = Recording::number_in(*each);
    if (number && is_compared_as(dtype, *number)) *each = rounded_to(dtype, *number);
    if (!number && is_half(each->dtype()) && recording.is_computed(*each))
      *each = recording.note(op, rounding_to(each->dtype()), each->dtype(), *each, *each);
  }
  return recording.note(op, operation, DType::boolean, a, b);
}

Symbol checked_mask(const char* op, Symbol x) {
  if (x.dtype() != DType::boolean) require_boolean(op, Recording::current().stand_in(x));
  return x;
}

Symbol note_on_masks(const char* op, Operation operation, Symbol a, Symbol b) {
  return Recording::current().note(op, operation, DType::boolean, checked_mask(op, a),
                                   checked_mask(op, b));
}

Symbol note_where(const char* op, Symbol mask, Symbol yes, Symbol no) {
  Recording& recording = Recording::current();
  const DType dtype = recording.dtype_of_both(op, yes, no);
  for (Symbol* each : {&yes, &no}) {
    if (const std::optional<double> number = Recording::number_in(*each)) {
      require_fit(op, dtype, *number);
      *each = rounded_to(dtype, *number);
    }
  }
  return recording.note_choice(op, dtype, checked_mask(op, mask), yes, no);
}

}  // namespace

Symbol::Symbol(const Variable& input) : Symbol(Recording::current().input(input)) {}

DType Symbol::dtype() const { return Recording::current().dtype_of(*this); }
Shape Symbol::shape() const { return Recording::current().shape_of(*this); }

Symbol Symbol::detach() const {
  return Recording::current().note("detach", Operation::detach, dtype(), *this, *this);
}

Symbol operator+(Symbol a, Symbol b) { return note_formula<formulas::Add>(a, b); }
Symbol operator-(Symbol a, Symbol b) { return note_formula<formulas::Sub>(a, b); }
Symbol operator*(Symbol a, Symbol b) { return note_formula<formulas::Mul>(a, b); }
Symbol operator/(Symbol a, Symbol b) { return note_formula<formulas::Div>(a, b); }
Symbol operator-(Symbol x) { return note_formula<formulas::Neg>(x); }

Symbol floor_divide(Symbol a, Symbol b) {
  return note_on_floats("floor_divide", Operation::floor_divide, a, b);
}

Symbol remainder(Symbol a, Symbol b) { return note_formula<formulas::Remainder>(a, b); }
Symbol floor(Symbol x) { return note_to_whole("floor", x, formulas::ToWhole::kDown); }
Symbol ceil(Symbol x) { return note_to_whole("ceil", x, formulas::ToWhole::kUp); }
Symbol round(Symbol x) { return note_to_whole("round", x, formulas::ToWhole::kNearest); }
Symbol sign(Symbol x) { return note_formula<formulas::Sign>(x); }

// It goes from the nearer end, so both are exact.
Symbol lerp(Symbol start, Symbol end, Symbol weight) {
  const Symbol span = end - start;
  if (const std::optional<double> number = Recording::number_in(weight))
    return std::abs(*number) < 0.5 ? start + *number * span : end + (*number - 1) * span;
  const Symbol is_early = abs(weight) < 0.5;
  return where(is_early, start, end) + where(is_early, weight, weight - 1) * span;
}

Symbol nan_to_num(Symbol x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  constexpr const char* kOp = "nan_to_num";
  const auto [least, greatest] = range_of(x.dtype());
  const Symbol capped = note_where(kOp, x == INFINITY, posinf.value_or(greatest.to_double()), x);
  const Symbol finite = note_where(kOp, x == -INFINITY, neginf.value_or(least.to_double()), capped);
  return note_where(kOp, isnan(x), nan, finite);
}

Symbol pow(Symbol base, Symbol exponent) { return note_formula<formulas::Pow>(base, exponent); }
Symbol minimum(Symbol a, Symbol b) { return note_extreme<false>(a, b); }
Symbol maximum(Symbol a, Symbol b) { return note_extreme<true>(a, b); }

Symbol clamp(Symbol x, Scalar min, Scalar max) {
  const auto [low, high] = clamp_bounds_for(x.dtype(), min, max);
  return note_formula<formulas::ClampAbove>(note_formula<formulas::ClampBelow>(x, low), high);
}

Symbol abs(Symbol x) { return note_formula<formulas::Abs>(x); }
Symbol exp(Symbol x) { return note_formula<formulas::Exp>(x); }
Symbol log(Symbol x) { return note_formula<formulas::Log>(x); }
Symbol sqrt(Symbol x) { return note_formula<formulas::Sqrt>(x); }
Symbol rsqrt(Symbol x) { return note_formula<formulas::Rsqrt>(x); }
Symbol log1p(Symbol x) { return note_formula<formulas::Log1p>(x); }
Symbol expm1(Symbol x) { return note_formula<formulas::Expm1>(x); }
Symbol sin(Symbol x) { return note_formula<formulas::Sin>(x); }
Symbol cos(Symbol x) { return note_formula<formulas::Cos>(x); }
Symbol atan2(Symbol y, Symbol x) { return note_formula<formulas::Atan2>(y, x); }
Symbol lgamma(Symbol x) { return note_formula<formulas::Lgamma>(x); }
Symbol digamma(Symbol x) { return note_formula<formulas::Polygamma>(x, /*b=*/0); }
Symbol erf(Symbol x) { return note_formula<formulas::Erf>(x); }
Symbol erfc(Symbol x) { return note_formula<formulas::Erfc>(x); }
Symbol tanh(Symbol x) { return note_formula<formulas::Tanh>(x); }
Symbol sigmoid(Symbol x) { return note_formula<formulas::Sigmoid>(x); }
Symbol relu(Symbol x) { return note_formula<formulas::Relu>(x); }
Symbol gelu(Symbol x) { return note_formula<formulas::Gelu>(x); }
Symbol gelu_tanh(Symbol x) { return note_formula<formulas::GeluTanh>(x); }
Symbol silu(Symbol x) { return note_formula<formulas::Silu>(x); }
Symbol elu(Symbol x, double alpha) { return note_formula<formulas::Elu>(x, alpha); }
Symbol relu6(Symbol x) { return note_formula<formulas::Relu6>(x); }
Symbol hardswish(Symbol x) { return note_formula<formulas::Hardswish>(x); }
Symbol logsigmoid(Symbol x) { return note_formula<formulas::LogSigmoid>(x); }

Symbol glu(Symbol x, int axis) {
  const Shape shape = x.shape();
  if (shape[shape.index_of(axis, "glu")] % 2 != 0)
    fail("glu: the input is {}; axis {} must have an even size", shape, axis);
  const Symbols halves = Recording::current().pieces("glu", x, 2, axis);
  return halves[0] * sigmoid(halves[1]);
}

Symbol prelu(Symbol x, Symbol weight) {
  constexpr const char* kOp = "prelu";
  if (const std::optional<double> slope = Recording::number_in(weight))
    return leaky_relu(x, *slope);
  Recording& recording = Recording::current();
  const DType dtype = require_floats(kOp, Precision::first, Variable(recording.stand_in(x)),
                                     Variable(recording.stand_in(weight)));
  const Symbol slopes = recording.reshaped(kOp, weight, shape_of_slopes(x.shape(), weight.shape()));
  return recording.note(kOp, kValueOf<formulas::LeakyRelu>, dtype, x, slopes);
}

Symbol leaky_relu(Symbol x, double negative_slope) {
  return note_formula<formulas::LeakyRelu>(x, negative_slope);
}

Symbol softplus(Symbol x, double beta, double threshold) {
  if (beta == 1) return note_formula<formulas::Softplus>(x, threshold);
  require_usable_beta(beta);
  return softplus(x * beta, 1, threshold) / beta;
}

Symbol operator==(Symbol a, Symbol b) { return note_comparison("eq", Operation::equal, a, b); }
Symbol operator!=(Symbol a, Symbol b) { return note_comparison("ne", Operation::unequal, a, b); }
Symbol operator<(Symbol a, Symbol b) { return note_comparison("lt", Operation::less, a, b); }
Symbol operator<=(Symbol a, Symbol b) { return note_comparison("le", Operation::at_most, a, b); }
Symbol isnan(Symbol x) { return note_comparison("isnan", Operation::unequal, x, x); }
Symbol isinf(Symbol x) { return (x == INFINITY) | (x == -INFINITY); }
Symbol isfinite(Symbol x) { return (x < INFINITY) & (-INFINITY < x); }

Symbol operator&(Symbol a, Symbol b) { return note_on_masks("and", kValueOf<formulas::Mul>, a, b); }
Symbol operator|(Symbol a, Symbol b) {
  return note_on_masks("or", kValueOf<formulas::Extreme<true>>, a, b);
}
Symbol operator^(Symbol a, Symbol b) { return note_on_masks("xor", Operation::unequal, a, b); }
Symbol operator~(Symbol x) { return checked_mask("not", x) == 0; }

Symbol where(Symbol mask, Symbol yes, Symbol no) { return note_where("where", mask, yes, no); }

Symbol masked_fill(Symbol x, Symbol mask, Scalar value) {
  constexpr const char* kOp = "masked_fill";
  const Symbol filled = note_where(kOp, mask, value, x);
  if (filled.shape() != x.shape())
    broadcast_strides(Recording::current().stand_in(mask), x.shape(), kOp);
  return filled;
}

Symbol cast(Symbol x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (dtype == DType::boolean) return x != 0;
  if (!is_floating(dtype))
    fail("cast: the dtype is {}; inside a fused formula it must be a float or boolean", dtype);
  Recording& recording = Recording::current();
  if (holds(dtype, x.dtype())) return recording.note("cast", Operation::widen, dtype, x, x);
  return recording.note("cast", rounding_to(dtype), dtype, x, x);
}

Symbols chunk(Symbol x, int64_t count, int axis) {
  return Recording::current().pieces("chunk", x, count, axis);
}

}  // namespace reel::detail::symbolic
