#include <reel/ops/internal/formula.h>

#include <reel/autograd/internal/mixing.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/backend/internal/mixing.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/formula_plain.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {
namespace {

void require_takes_integers(const Formula& formula, const Tensor& x) {
  if (!formula.of_integers.exists() || x.dtype() == DType::boolean) require_float(formula.name, x);
}

// The number, wrapped around to the dtype of the integers x.
[[gnu::noinline]] Tensor as_integer_like(const Formula& formula, const Tensor& x, Scalar number) {
  require_takes_integers(formula, x);
  const std::optional<int64_t> integer = number.wrapped();
  if (!integer) {
    fail(
        "{}: got {} values and the number {}; it must be an integer of 64 bits, or else cast them "
        "to f32 or f64 first",
        formula.name, x.dtype(), number);
  }
  return Tensor::full({}, *integer, DType::i64, Device::cpu()).to(x.dtype()).to(x.device());
}

[[gnu::always_inline]] inline bool needs_f64(const Variable& x, Scalar number) {
  return is_beyond_f32(number.to_double()) && x.defined() && is_floating(x.dtype()) &&
         x.dtype() != DType::f64;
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
  const Formula& formula;
  Scalar number = 0;
  const char* name = formula.name;
  DType dtype = DType::f32;  // Of the result, unless it is plain or in place.
  bool is_plain = false;

  Tensor forward(const Tensor& x) const {
    Tensor result = empty_result(x.shape(), dtype, std::array<Operand, 1>{x});
    compute(result, x);
    return result;
  }

  Tensor forward(const Tensor& a, const Tensor& b) const {
    Tensor result =
        empty_result(a.shape() == b.shape() ? a.shape() : broadcast(a.shape(), b.shape(), name),
                     dtype, std::array<Operand, 2>{a, b});
    compute(result, a, b);
    return result;
  }

  void forward_in_place(const Tensor& x) const { compute(x, x); }

  void forward_in_place(const Tensor& a, const Tensor& b) const {
    if (!autocast_mixes(a.dtype(), b.dtype())) require_same_dtype(name, a, b);
    if (broadcast(a.shape(), b.shape(), name) != a.shape()) {
      fail("{}: cannot write in place to {}; the other operand, {}, must broadcast to that shape",
           name, a.shape(), b.shape());
    }
    compute(a, a, may_overlap(a, b) ? copy_in_order(b, b.dtype()) : b);
  }

  void compute(const Tensor& out, const Tensor& x) const {
    if (!is_floating(x.dtype())) [[unlikely]] {
      const Tensor integer = as_integer_like(formula, x, number);
      return A == kNumber ? compute(out, integer, x) : compute(out, x, integer);
    }
    const auto operand = [&](int input) {
      return input == kNumber ? Operand(number.to_double()) : x;
    };
    map_into({formula.value, widened(x.dtype()), out, std::array{operand(A), operand(B)}});
  }

  void compute(const Tensor& out, const Tensor& a, const Tensor& b) const {
    const std::array<Operand, 2> operands{a, b};
    if (is_floating(a.dtype()) && is_floating(b.dtype()))
      return map_into({formula.value, widened(a.dtype()), out, operands});
    require_same_dtype(name, a, b);
    require_takes_integers(formula, a);
    map_into({formula.of_integers, a.dtype(), out, operands});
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
    const DType wanted = pass.input_dtype(input);
    const bool was_broadcast =
        A != kNumber && B != kNumber && grad.shape() != pass.input_shape(input);
    Variable result = [&] {
      if (!derivative.kernels.exists()) return is_last_use ? std::move(grad) : Variable(grad);
      if (is_recording()) return record(derivative, pass, grad);
      return run_fused(derivative, pass, grad, was_broadcast ? widened(wanted) : wanted,
                       is_last_use);
    }();
    if (was_broadcast) {
      const DType summed = common_dtype(result.dtype(), wanted);
      result = sum_to(in_dtype(std::move(result), summed), pass.input_shape(input));
    }
    pass.send(input, in_dtype(std::move(result), wanted));
  }

  // The operand's gradient, which lies as the saved values do. It is in the memory of `grad` if
  // nobody will see that again.
  Variable run_fused(const Derivative& derivative, const BackwardContext& pass, Variable& grad,
                     DType wanted, bool is_last_use) const {
    const auto operand = [&](int input, Reads which) {
      return input != kNumber && (derivative.reads & which) != 0 ? pass.input_value(input)
                                                                 : Operand(number.to_double());
    };
    const Tensor& given = grad.value();
    const Operand result = (derivative.reads & kResult) != 0 ? pass.output_value() : Operand();
    const std::array operands{Operand(given), operand(A, kA), operand(B, kB), result};
    const std::array leaders{result, operands[1], operands[2], operands[0]};
    const bool reuses = is_last_use && given.dtype() == wanted && is_reusable(grad) &&
                        lies_in(result_order(given.shape(), leaders), given);
    Tensor fresh = reuses ? Tensor() : empty_result(given.shape(), wanted, leaders);
    map_into({derivative.kernels, widened(wanted), reuses ? given : fresh, operands});
    return reuses ? std::move(grad) : Variable(std::move(fresh));
  }

  [[gnu::noinline]] Variable record(const Derivative& derivative, const BackwardContext& pass,
                                    const Variable& grad) const {
    const DType wide = widened(grad.dtype());
    const auto operand = [&](int input, Reads which) -> Variable {
      if ((derivative.reads & which) == 0) return {};
      return input == kNumber ? Variable(Tensor::full({}, number, wide, grad.device()))
                              : cast(pass.input(input), wide);
    };
    const Variable result =
        (derivative.reads & kResult) != 0 ? cast(pass.output(), wide) : Variable();
    const std::array at{operand(A, kA), operand(B, kB), result};
    const Variable gradient = derivative.recorded(cast(grad, wide), {at[0], at[1], at[2]});
    return formula.is_piecewise_linear ? with_flat_inputs(gradient, at) : gradient;
  }
};

template <int A, int B, class... Variables>
[[gnu::noinline]] Variable run_in_general(Elementwise<A, B> op, const Variables&... x) {
  const std::array<const Variable*, sizeof...(x)> list{&x...};
  if (are_plain(std::span(list))) {
    return run_watched(op.name, list, [&] {
      FewNumbers::note();
      return run_plain<A, B>(op, std::span(list));
    });
  }
  if (!(x.is_sparse() || ...)) {
    require_dense(op.name, std::span(list));
    op.dtype = result_dtype(op.name, Precision::same, list);
    return run_op(op, x...);
  }
  if constexpr (A == kNumber) {
    return apply_to_rows(op.formula, op.number, x...);
  } else if constexpr (B == kNumber) {
    return apply_to_rows(op.formula, x..., op.number);
  } else {
    return apply_to_rows(op.formula, x...);
  }
}

// Flattened, like `backward`: on small tensors the calls would cost as much as the kernel. Unless
// it is hot, GCC takes what follows so many checks for rare, and compiles that for size.
template <int A, int B, class... Variables>
[[gnu::flatten, gnu::hot, gnu::noinline]] Variable run_elementwise(const Elementwise<A, B>& op,
                                                                   const Variables&... x) {
  const std::array<const Variable*, sizeof...(x)> list{&x...};
  if (tracer.watchers != nullptr || !are_plain(std::span(list))) [[unlikely]] {
    return run_in_general(op, x...);
  }
  return run_plain<A, B>(op, std::span(list));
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

Variable apply_as(DType dtype, const Formula& formula, const Variable& a, const Variable& b) {
  if (a.dtype() == dtype && b.dtype() == dtype) return apply(formula, a, b);
  return run_op(Elementwise<0, 1>{.formula = formula, .dtype = dtype}, a, b);
}

Variable apply_as(DType dtype, const Formula& formula, const Variable& a, Scalar b) {
  if (a.dtype() == dtype) return apply(formula, a, b);
  if (needs_f64(a, b)) return cast(apply(formula, cast(a, DType::f64), b), dtype);
  return run_op(Elementwise<0, kNumber>{.formula = formula, .number = b, .dtype = dtype}, a);
}

void apply_in_place(const Formula& formula, const Variable& a, const Variable& b) {
  run_in_place(Elementwise<0, 1>{formula}, a, b);
}

void apply_in_place(const Formula& formula, const Variable& a, Scalar b) {
  if (needs_f64(a, b)) return in_place::copy(a, apply(formula, a, b));
  run_in_place(Elementwise<0, kNumber>{formula, b}, a);
}

}  // namespace reel::detail
