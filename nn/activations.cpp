#include <reel/nn/activations.h>

#include <reel/base/internal/option_checks.h>

namespace reel::nn {

PReLU::PReLU(int64_t num_parameters, const PReLUOptions& options) {
  detail::require_positive("PReLU", "num_parameters", num_parameters);
  set_weight(Tensor::full({num_parameters}, options.init, options.dtype));
}

Dropout::Dropout(double p) : p_(p) { detail::require_chance("Dropout", "p", p); }

}  // namespace reel::nn
