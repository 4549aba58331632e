#include <reel/nn/linear.h>

#include <reel/base/internal/fail.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/matmul.h>
#include <reel/ops/sampling.h>

namespace reel::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  if (in_features < 0 || out_features < 0) {
    detail::fail("Linear: got {} inputs and {} outputs; neither may be negative", in_features,
                 out_features);
  }
  start_uniform({out_features, in_features}, options.bias, out_features, options.dtype);
}

Linear::Linear(const Variable& tied_weight) {
  set_weight(tied_weight);
  if (tied_weight.shape().rank() != 2) {
    detail::fail("Linear: the tied weight is {}; it must be [out, in]", tied_weight.shape());
  }
}

Variable Linear::forward(const Variable& x) {
  Variable y = linear(x, weight(), bias());
  if (adapter_.down == nullptr) return y;
  const Variable narrow = (*adapter_.down)(dropout(x, adapter_.dropout, is_training()));
  return y + (*adapter_.up)(narrow * adapter_.scale);
}

}  // namespace reel::nn
