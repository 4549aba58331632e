#include <reel/ops/internal/formula.h>

#include <cfloat>
#include <cmath>

#include <reel/autograd/internal/mixing.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/backend/cuda/gpu.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/formula_plain.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

template <size_t Count>
[[gnu::always_inline]] inline void map(const Kernels& kernels, const Tensor& out,
                                       const std::array<Operand, Count>& operands) {
  REEL_ON_GPU(out) return kernels.on_gpu(out, operands);
  detail::map(kernels.on_cpu, out, operands);
}

void require_takes_integers(const Formula& formula, const Tensor& x) {
  if (formula.of_integers == nullptr || x.dtype() == DType::boolean) require_float(formula.name, x);
}

// In the dtype of `like`.
Tensor of_integers(const Formula& formula, const Tensor& a, const Tensor& b, const Tensor& like) {
  const Tensor result =
      Tensor::empty(broadcast(a.shape(), b.shape(), formula.name), DType::i64, like.device());
  formula.of_integers(result, a.to(DType::i64), b.to(DType::i64));
  return result.to(like.dtype());
}

[[gnu::noinline]] Tensor of_integers(const Formula& formula, const Tensor& a, const Tensor& b) {
  require_same_dtype(formula.name, a, b);
  require_takes_integers(formula, a);
  return of_integers(formula, a, b, a);
}

[[gnu::noinline]] Tensor of_integers(const Formula& formula, const Tensor& x, Scalar number,
                                     bool is_number_first) {
  require_takes_integers(formula, x);
  const std::optional<int64_t> integer = number.wrapped();
  if (!integer) {
    fail(
        "{}: got {} values and the number {}; it must be an integer of 64 bits, or else cast them "
        "to f32 or f64 first",
        formula.name, x.dtype(), number);
  }
  const Tensor given = Tensor::full({}, *integer, DType::i64, x.device());
  return is_number_first ? of_integers(formula, given, x, x) : of_integers(formula, x, given, x);
}

// Whether the kernel that x gets would see the number as infinite, or lose its digits.
[[gnu::always_inline]] inline bool needs_f64(const Variable& x, Scalar number) {
  const double size = std::abs(number.to_double());
  if (size == 0 || (size >= FLT_MIN && size <= FLT_MAX)) [[likely]]
    return false;
  return std::isfinite(size) && x.defined() && is_floating(x.dtype()) && x.dtype() != DType::f64;
}

[[gnu::noinline]] Variable apply_in_f64(const Formula& formula, const Variable& x, Scalar number,
                                        bool is_number_first) {
  const Variable wide = cast(x, DType::f64);
  return cast(is_number_first ? apply(formula, number, wide) : apply(formula, wide, number),
              x.dtype());
}

// A and B say which input of the op each operand is.
template <int A, int B>
struct Elementwise {
  static constexpr Precision precision = Precision::same;
  static constexpr bool takes_halves_on_gpu = true;
  const Formula& formula;
  Scalar number = 0;
  const char* name = formula.name;
  bool is_plain = false;

  Tensor forward(const Tensor& x) const {
    const auto operand = [&](int input) {
      return input == kNumber ? Operand(number.to_double()) : x;
    };
    if (!is_floating(x.dtype())) [[unlikely]]
      return of_integers(formula, x, number, A == kNumber);
    Tensor result = Tensor::empty_like(x);
    map<2>(formula.value, result, {operand(A), operand(B)});
    return result;
  }

  Tensor forward(const Tensor& a, const Tensor& b) const {
    if (!is_floating(a.dtype())) [[unlikely]]
      return of_integers(formula, a, b);
    require_same_dtype(name, a, b);
    Tensor result = a.shape() == b.shape() ? Tensor::empty_like(a)
                                           : Tensor::empty(broadcast(a.shape(), b.shape(), name),
                                                           a.dtype(), a.device());
    map<2>(formula.value, result, {a, b});
    return result;
  }

  void forward_in_place(const Tensor& x) const {
    if (!x.is_contiguous() || !is_real(x.dtype())) return x.copy_from(forward(in_f32(x)));
    map<2>(formula.value, x, {x, number.to_double()});
  }

  void forward_in_place(const Tensor& a, const Tensor& b) const {
    if (!autocast_mixes(a.dtype(), b.dtype())) require_same_dtype(name, a, b);
    if (broadcast(a.shape(), b.shape(), name) != a.shape()) {
      fail("{}: cannot write in place to {}; the other operand, {}, must broadcast to that shape",
           name, a.shape(), b.shape());
    }
    if (!a.is_contiguous() || may_overlap(a, b) || !is_real(a.dtype()) || !is_real(b.dtype())) {
      return a.copy_from(forward(in_f32(a), in_f32(b)));
    }
    map<2>(formula.value, a, {a, b});
  }

  void save(SaveContext& tape) const {
    const Reads reads = (needs_grad<A>(tape) ? formula.by_a.reads : kNothing) |
                        (needs_grad<B>(tape) ? formula.by_b.reads : kNothing);
    if (A != kNumber && (reads & kA) != 0) tape.save_input(A);
    if (B != kNumber && (reads & kB) != 0) tape.save_input(B);
    if ((reads & kResult) != 0) tape.save_output();
  }

  [[gnu::flatten]] void backward(BackwardContext& pass) const {
    if (!is_plain || !run_plain_backward<A, B>(formula, number.to_double(), pass))
      backward_in_general(pass);
  }

  [[gnu::noinline]] void backward_in_general(BackwardContext& pass) const {
    const bool needs_b = needs_grad<B>(pass);
    Variable grad = pass.take_grad();
    if (needs_grad<A>(pass)) send(pass, A, formula.by_a, grad, /*is_last_use=*/!needs_b);
    if (needs_b) send(pass, B, formula.by_b, grad, /*is_last_use=*/true);
  }

  template <int Input>
  static bool needs_grad(const auto& context) {
    return Input != kNumber && context.needs_grad(Input);
  }

  void send(BackwardContext& pass, int input, const Derivative& derivative, Variable& grad,
            bool is_last_use) const {
    Variable result = [&] {
      if (derivative.kernels.on_cpu == nullptr)
        return is_last_use ? std::move(grad) : Variable(grad);
      return is_recording() ? record(derivative, pass, grad)
                            : run_fused(derivative, pass, grad, is_last_use);
    }();
    const bool may_have_broadcast = A != kNumber && B != kNumber;
    if (may_have_broadcast && result.shape() != pass.input_shape(input)) {
      result = sum_to(result, pass.input_shape(input));
    }
    pass.send(input, std::move(result));
  }

  // The operand's gradient, in the memory of `grad` if nobody will see that again.
  Variable run_fused(const Derivative& derivative, const BackwardContext& pass, Variable& grad,
                     bool is_last_use) const {
    const auto operand = [&](int input, Reads which) {
      return input != kNumber && (derivative.reads & which) != 0 ? pass.input_value(input)
                                                                 : Operand(number.to_double());
    };
    const Operand result = (derivative.reads & kResult) != 0 ? pass.output_value() : Operand();
    const std::array operands{Operand(grad.value()), operand(A, kA), operand(B, kB), result};
    if (is_last_use && grad.is_exclusive()) {
      map(derivative.kernels, grad.value(), operands);
      return std::move(grad);
    }
    Tensor fresh = Tensor::empty_like(grad.value());
    map(derivative.kernels, fresh, operands);
    return fresh;
  }

  [[gnu::noinline]] Variable record(const Derivative& derivative, const BackwardContext& pass,
                                    const Variable& grad) const {
    const DType wide = widened(grad.dtype());  // On a GPU, halves come as they are.
    const auto operand = [&](int input, Reads which) -> Variable {
      if ((derivative.reads & which) == 0) return {};
      return input == kNumber ? Tensor::full({}, number, wide, grad.device())
                              : cast(pass.input(input), wide);
    };
    const Variable result =
        (derivative.reads & kResult) != 0 ? cast(pass.output(), wide) : Variable();
    const std::array at{operand(A, kA), operand(B, kB), result};
    const Variable gradient =
        cast(derivative.recorded(cast(grad, wide), {at[0], at[1], at[2]}), grad.dtype());
    return formula.is_piecewise_linear ? with_flat_inputs(gradient, at) : gradient;
  }
};

template <int A, int B, class... Variables>
[[gnu::noinline]] Variable run_in_general(const Elementwise<A, B>& op, const Variables&... x) {
  if (!(x.is_sparse() || ...)) return run_op(op, x...);
  if constexpr (A == kNumber) {
    return apply_to_rows(op.formula, op.number, x...);
  } else if constexpr (B == kNumber) {
    return apply_to_rows(op.formula, x..., op.number);
  } else {
    return apply_to_rows(op.formula, x...);
  }
}

// Flattened, like `backward`: on small tensors the calls would cost as much as the kernel.
template <int A, int B, class... Variables>
[[gnu::flatten]] Variable run_elementwise(const Elementwise<A, B>& op, const Variables&... x) {
  const std::array<const Variable*, sizeof...(x)> list{&x...};
  return are_plain(std::span(list)) ? run_plain<A, B>(op, std::span(list))
                                    : run_in_general(op, x...);
}

}  // namespace

Variable zero_where(const Tensor& mask, const Variable& x) { return where(mask, 0, x); }

Variable apply(const Formula& formula, const Variable& a, const Variable& b) {
  return run_elementwise(Elementwise<0, 1>{formula}, a, b);
}

Variable apply(const Formula& formula, const Variable& a, Scalar b) {
  if (needs_f64(a, b)) return apply_in_f64(formula, a, b, /*is_number_first=*/false);
  return run_elementwise(Elementwise<0, kNumber>{formula, b}, a);
}

Variable apply(const Formula& formula, Scalar a, const Variable& b) {
  if (needs_f64(b, a)) return apply_in_f64(formula, b, a, /*is_number_first=*/true);
  return run_elementwise(Elementwise<kNumber, 0>{formula, a}, b);
}

void apply_in_place(const Formula& formula, const Variable& a, const Variable& b) {
  run_in_place(Elementwise<0, 1>{formula}, a, b);
}

void apply_in_place(const Formula& formula, const Variable& a, Scalar b) {
  if (needs_f64(a, b)) return in_place::copy(a, apply(formula, a, b));
  run_in_place(Elementwise<0, kNumber>{formula, b}, a);
}

}  // namespace reel::detail
