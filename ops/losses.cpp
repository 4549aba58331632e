#include <reel/ops/losses.h>

#include <reel/autograd/op.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/rows.h>
#include <reel/ops/reduce.h>
#include <reel/ops/softmax.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/indexing.h>

namespace reel {
namespace detail {
namespace {

template <class T>
Tensor fused_gradient(const Tensor& logits, const Tensor& labels, const Tensor& log_sums,
                      const Tensor& per_row) {
  Tensor result = Tensor::empty_like(logits);
  const int64_t classes = logits.shape()[1];
  const T* x = logits.data<T>();
  const T* kept = log_sums.data<T>();
  const auto* label = labels.data<int64_t>();
  const T weight = *per_row.data<T>();
  T* out = result.mutable_data<T>();
  for_each_row<T>(logits, [=]<class V>(int64_t i) {
    const LogSumExp<T> scale{kept[2 * i], kept[2 * i + 1]};
    simd::for_each_vector<V>(classes, [&](auto at) {
      const V log_probability = at.pad(scale.log_probability(at.load(x + i * classes)), 0);
      at.store(out + i * classes, exp(log_probability) * weight);
    });
    out[i * classes + label[i]] -= weight;
  });
  return result;
}

template <class T>
Tensor one_hot(const Tensor& labels, const Shape& shape) {
  Tensor result = Tensor::zeros(shape, dtype_of<T>());
  T* out = result.mutable_data<T>();
  for (int64_t i = 0; i < labels.numel(); ++i) out[i * shape[1] + labels.data<int64_t>()[i]] = 1;
  return result;
}

// Of logits [N, C] and checked, contiguous i64 labels [N]. It keeps two numbers for each row and
// recomputes the probabilities, instead of keeping a second tensor as large as the logits.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  Tensor log_sums;

  Tensor forward(const Tensor& strided_logits, const Tensor& labels) {
    const Tensor logits = strided_logits.contiguous();
    const int64_t classes = logits.shape()[1];
    const Tensor losses = Tensor::empty(labels.shape(), logits.dtype(), logits.device());
    log_sums = Tensor::empty({labels.numel(), 2}, logits.dtype(), logits.device());
    if (labels.numel() == 0) return mean(losses).value();
    visit_real(logits.dtype(), [&]<class T>() {
      const T* x = logits.data<T>();
      const auto* label = labels.data<int64_t>();
      T* loss = losses.mutable_data<T>();
      T* kept = log_sums.mutable_data<T>();
      for_each_row<T>(logits, [=]<class V>(int64_t i) {
        const T* row = x + i * classes;
        const auto scale = LogSumExp<T>::template of<V>(row, classes);
        loss[i] = -scale.log_probability(row[label[i]]);
        kept[2 * i] = scale.largest;
        kept[2 * i + 1] = scale.log_of_sum;
      });
    });
    return mean(losses).value();
  }

  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
  }

  void backward(BackwardContext& pass) const {
    const Tensor& labels = pass.input_value(1);
    if (labels.numel() == 0)
      return pass.send(0, Tensor::zeros(pass.input_shape(0), pass.input_dtype(0)));
    const Variable per_row = pass.grad() / static_cast<double>(labels.numel());
    Variable gradient = visit_real(per_row.dtype(), [&]<class T>() -> Variable {
      if (is_recording())
        return (softmax(pass.input(0), 1) - one_hot<T>(labels, pass.input_shape(0))) * per_row;
      return fused_gradient<T>(pass.input_value(0).contiguous(), labels, log_sums, per_row.value());
    });
    pass.send(0, std::move(gradient));
  }
};

// A loss that a hook or a regularizer computes keeps their role.
RoleScope as_loss() {
  return RoleScope(tracer.role == OpRole::forward ? OpRole::loss : tracer.role);
}

}  // namespace
}  // namespace detail

Variable cross_entropy(const Variable& logits, const Tensor& labels) {
  constexpr const char* kOp = detail::CrossEntropy::name;
  const RoleScope role = detail::as_loss();
  detail::require_dense(kOp, logits);
  detail::require_defined(kOp, labels, "the tensor of labels");
  detail::require_real(kOp, logits.value());

  Variable rows = logits;  // With the classes last.
  const int rank = logits.shape().rank();
  for (int axis = 1; axis < rank - 1; ++axis) rows = transpose(rows, axis, axis + 1);
  if (rank == 0 || rows.shape().part(0, rank - 1) != labels.shape()) {
    detail::fail(
        "cross_entropy: the logits {} do not fit the labels {}; they must be [N, C] and "
        "[N], or [N, C, ...] and [N, ...]",
        logits.shape(), labels.shape());
  }
  const int64_t classes = rows.shape()[-1];
  // Backward trusts the labels while their version stands, which borrowed memory does not promise.
  const Tensor checked = detail::checked_indices(
      kOp, labels.is_borrowed() ? labels.clone() : labels, "label", classes, "classes");
  detail::note_read(labels);
  if (rank != 2) rows = reshape(rows, {labels.numel(), classes});
  return run_op(detail::CrossEntropy{}, rows, Variable(checked.reshape({labels.numel()})));
}

Variable mse_loss(const Variable& prediction, const Variable& target) {
  constexpr const char* kOp = "mse_loss";
  const RoleScope role = detail::as_loss();
  detail::require_dense(kOp, prediction);
  detail::require_dense(kOp, target, 1);
  detail::require_real(kOp, prediction.value());
  detail::require_same_dtype(kOp, prediction.value(), target.value());
  if (prediction.shape() != target.shape()) {
    detail::fail("mse_loss: the prediction is {} and the target {}; their shapes must be equal",
                 prediction.shape(), target.shape());
  }
  return mean(pow(prediction - target, 2));
}

}  // namespace reel
