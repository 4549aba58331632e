#pragma once

#include <reel/nn/layer.h>
#include <reel/ops/elementwise.h>

namespace reel::nn {

/// An op without parameters, as a layer.
template <Variable (*Op)(const Variable&)>
class Activation final : public Layer {
 public:
  Variable forward(const Variable& x) override { return Op(x); }
};

using ReLU = Activation<relu>;
using Sigmoid = Activation<sigmoid>;
using Tanh = Activation<tanh>;

}  // namespace reel::nn
