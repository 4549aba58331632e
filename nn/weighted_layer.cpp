#include <reel/nn/weighted_layer.h>

#include <reel/nn/internal/starts.h>

namespace reel::nn {

void WeightedLayer::start_uniform(const Shape& of_weight, bool has_bias, int64_t outputs,
                                  DType dtype) {
  const int64_t fan_in = of_weight.part(1, of_weight.rank()).numel();
  set_weight(detail::uniform_for(fan_in, of_weight, dtype));
  if (has_bias) bias_ = add_parameter("bias", detail::uniform_for(fan_in, {outputs}, dtype));
}

}  // namespace reel::nn
