// The running product y. Its gradient at i is y[i - 1] s[i], where s[i] = grad[i] + x[i + 1] s[i +
// 1].

#include <reel/kernels/formulas/masking.h>
#include <reel/kernels/scans.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/range.h>
#include <reel/ops/internal/reduction.h>
#include <reel/ops/reduce.h>

namespace reel {
namespace detail {
namespace {

// y[i - 1] s[i], with `first` in place of y[-1]. A factor of 0 gives 0.
Variable times_previous(const Variable& s, const Variable& y, int axis, double first) {
  const Range rest{axis, 1, INT64_MAX};
  const Variable previous = unslice(slice(y, axis, 0, -1), rest, y.shape(), first);
  return weighted(muted(previous, s), muted(s, previous));
}

// `linear_recurrence` of links and terms. The two directions are each other's transpose.
struct LinearRecurrence {
  static constexpr const char* name = "linear_recurrence";
  int axis;
  bool is_backwards;

  Tensor forward(const Tensor& links, const Tensor& terms) const {
    return linear_recurrence(links, terms, axis, is_backwards);
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    if (tape.needs_grad(0)) tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const Variable other =
        run_op(LinearRecurrence{axis, !is_backwards}, pass.input(0), pass.grad());
    if (pass.needs_grad(0)) {
      pass.send(0, is_backwards ? times_previous(pass.output(), other, axis, 0)
                                : times_previous(other, pass.output(), axis, 0));
    }
    pass.send(1, other);
  }
};

struct Cumprod {
  static constexpr const char* name = "cumprod";
  int axis;
  DType dtype;

  Tensor forward(const Tensor& x) const { return running_products(x, axis, dtype); }
  void save(SaveContext& tape) const {
    tape.save_input(0);
    if (!is_half(dtype)) tape.save_output();
  }
  void backward(BackwardContext& pass) const {
    const DType wanted = pass.input_dtype(0);
    if (pass.grad().rank() == 0) return pass.send(0, cast(pass.grad(), wanted));
    if (is_recording()) {
      // In f64 like the kernel, because s may be far larger than any product or gradient.
      const Variable x = cast(pass.input(0), DType::f64);
      const Variable s = run_op(LinearRecurrence{axis, true}, x, cast(pass.grad(), DType::f64));
      return pass.send(0, cast(times_previous(s, cumprod(x, axis), axis, 1), wanted));
    }
    const Tensor x = widen(pass.input(0)).value();
    // Rounded to halves, the products have lost digits, or in f16 all of them.
    const Tensor y = is_half(dtype) ? running_products(x, axis, DType::f32) : pass.output_value();
    pass.send(0, cast(linear_recurrence(x, widen(pass.grad()).value(), axis, true, y), wanted));
  }
};

}  // namespace
}  // namespace detail

Variable cumprod(const Variable& x, int axis) {
  using Op = detail::Cumprod;
  detail::require_dense(Op::name, x);
  const DType dtype = is_floating(x.dtype()) ? detail::dtype_of_sums(Op::name, x) : DType::i64;
  return run_op(Op{detail::axis_of(x.shape(), axis, Op::name), dtype}, x);
}

}  // namespace reel
