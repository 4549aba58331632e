#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace nn_math_calls {

using namespace reel;

[[gnu::used]] inline void activations(const Variable& x) {
  nn::PReLU slopes(8, nn::PReLUOptions{.init = 0.1, .dtype = DType::f64});
  nn::Sequential all(nn::ELU(), nn::ELU(0.5), nn::GLU(), nn::GLU(1), nn::PReLU(), nn::ReLU6(),
                     nn::Hardswish(), nn::LogSigmoid());
  yields<Variable>(slopes(x), slopes.weight(), all(x));
}

}  // namespace nn_math_calls
