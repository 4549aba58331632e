#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace nn_vision_calls {

using namespace reel;

[[gnu::used]] inline void layers(const Variable& x) {
  const nn::InstanceNormLayerOptions options{.eps = 1e-5,
                                             .momentum = 0.1,
                                             .affine = true,
                                             .track_running_stats = true,
                                             .bias = false,
                                             .dtype = DType::f32};
  nn::InstanceNorm2d layer(3, options);
  const nn::InstanceNorm& any = layer;
  yields<Variable>(layer(x), layer.forward(x), any.running_mean(), any.running_var());
  yields<Variable>(nn::InstanceNorm1d(3)(x), nn::InstanceNorm3d(3)(x));
  yields<Variable>(nn::Upsample({.scale_factor = {2}})(x), nn::Upsample({.size = {8, 8}})(x));
  yields<Variable>(nn::Dropout2d()(x), nn::Dropout2d(0.1)(x));
}

}  // namespace nn_vision_calls
