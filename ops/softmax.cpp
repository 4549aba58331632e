#include <reel/ops/softmax.h>

#include <reel/autograd/op.h>
#include <reel/ops/cuda/kernels.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/rows.h>
#include <reel/ops/internal/shapes.h>
#include <reel/ops/internal/softmax_columns.h>
#include <reel/ops/reduce.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>

namespace reel {
namespace detail {
namespace {

// A new tensor like `first`, each row written by `kernel<V>(out, width, first's row, second's
// row)`.
template <class Kernel>
Tensor map_rows(const Tensor& first, const Tensor& second, const Kernel& kernel) {
  Tensor result = Tensor::empty_like(first);
  if (result.numel() == 0) return result;
  const int64_t width = first.shape()[-1];
  visit_real(first.dtype(), [&]<class T>() {
    for_each_row<T>(first, [=, out = result.mutable_data<T>(), a = first.data<T>(),
                            b = second.data<T>()]<class V>(int64_t row) {
      kernel.template operator()<V>(out + row * width, width, a + row * width, b + row * width);
    });
  });
  return result;
}

template <class Kernel>
Tensor map_rows(const Tensor& x, const Kernel& kernel) {
  return map_rows(x, x,
                  [=]<class V, class T>(T* out, int64_t width, const T* row, const T* /*same*/) {
                    kernel.template operator()<V>(out, width, row);
                  });
}

// In both ops, an axis other than -1 is one that suits the kernels for columns.
struct Softmax {
  static constexpr const char* name = "softmax";
  static constexpr Precision precision = Precision::high;
  int axis = -1;

  Tensor forward(const Tensor& logits) const {
    REEL_ON_GPU(logits) return gpu::softmax(logits.contiguous(), /*is_log=*/false);
    if (axis != -1) return softmax_by_columns(logits.contiguous(), axis, /*is_log=*/false);
    return map_rows(logits.contiguous(), []<class V, class T>(T* y, int64_t width, const T* x) {
      softmax_of_row<V>(x, width, y);
    });
  }

  static void save(SaveContext& tape) { tape.save_output(); }

  void backward(BackwardContext& pass) const {
    if (is_recording()) {
      const Variable y = pass.output();
      return pass.send(0, y * (pass.grad() - sum(pass.grad() * y, axis, true)));
    }
    const Tensor grads = pass.grad().value().contiguous();
    REEL_ON_GPU(grads)
      return pass.send(0, gpu::softmax_gradient(grads, pass.output_value(), /*is_log=*/false));
    if (axis != -1)
      return pass.send(
          0, softmax_gradient_by_columns(grads, pass.output_value(), axis, /*is_log=*/false));
    const auto kernel = []<class V, class T>(T* out, int64_t width, const T* grad, const T* y) {
      softmax_gradient_of_row<V>(grad, y, width, out);
    };
    pass.send(0, map_rows(grads, pass.output_value(), kernel));
  }
};

struct LogSoftmax {
  static constexpr const char* name = "log_softmax";
  static constexpr Precision precision = Precision::high;
  int axis = -1;

  Tensor forward(const Tensor& logits) const {
    REEL_ON_GPU(logits) return gpu::softmax(logits.contiguous(), /*is_log=*/true);
    if (axis != -1) return softmax_by_columns(logits.contiguous(), axis, /*is_log=*/true);
    return map_rows(logits.contiguous(), []<class V, class T>(T* y, int64_t width, const T* x) {
      const auto scale = log_sum_exp<V>(x, width);
      simd::for_each_vector<V>(width,
                               [&](auto at) { at.store(y, scale.log_probability(at.load(x))); });
    });
  }

  static void save(SaveContext& tape) { tape.save_output(); }

  void backward(BackwardContext& pass) const {
    if (is_recording()) {
      return pass.send(0, pass.grad() - exp(pass.output()) * sum(pass.grad(), axis, true));
    }
    const Tensor grads = pass.grad().value().contiguous();
    REEL_ON_GPU(grads)
      return pass.send(0, gpu::softmax_gradient(grads, pass.output_value(), /*is_log=*/true));
    if (axis != -1)
      return pass.send(
          0, softmax_gradient_by_columns(grads, pass.output_value(), axis, /*is_log=*/true));
    const auto kernel = []<class V, class T>(T* out, int64_t width, const T* grad, const T* y) {
      const V total = sum_over_row<V>(width, [&](auto at) { return at.load(grad); });
      simd::for_each_vector<V>(
          width, [&](auto at) { at.store(out, at.load(grad) - exp(at.load(y)) * total); });
    };
    pass.send(0, map_rows(grads, pass.output_value(), kernel));
  }
};

template <class Op>
Variable along(const Variable& x, int axis) {
  require_dense(Op::name, x);
  require_float(Op::name, x.value());
  const int rank = x.shape().rank();
  axis = axis_of(x.shape(), axis, Op::name);
  if (rank == 0) return as_own_result(reshape(run_op(Op{}, reshape(x, {1})), {}));
  if (axis == rank - 1) return run_op(Op{}, x);
  if (x.device().is_cpu() && suits_softmax_by_columns(x.shape(), axis)) return run_op(Op{axis}, x);
  return as_own_result(transpose(run_op(Op{}, transpose(x, axis, -1)), axis, -1));
}

}  // namespace
}  // namespace detail

Variable softmax(const Variable& x, int axis) { return detail::along<detail::Softmax>(x, axis); }

Variable log_softmax(const Variable& x, int axis) {
  return detail::along<detail::LogSoftmax>(x, axis);
}

}  // namespace reel
