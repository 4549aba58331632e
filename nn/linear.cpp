#include <reel/nn/linear.h>

#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/nn/init.h>
#include <reel/ops/matmul.h>

namespace reel::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  if (in_features < 0 || out_features < 0) {
    detail::fail("Linear: got {} inputs and {} outputs; neither may be negative", in_features,
                 out_features);
  }
  const double bound = in_features == 0 ? 0 : 1 / std::sqrt(static_cast<double>(in_features));
  weight_ = add_parameter("weight",
                          init::uniform({out_features, in_features}, -bound, bound, options.dtype));
  if (options.bias) {
    bias_ = add_parameter("bias", init::uniform({out_features}, -bound, bound, options.dtype));
  }
}

Variable Linear::forward(const Variable& x) { return linear(x, weight_, bias_); }

}  // namespace reel::nn
