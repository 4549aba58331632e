#pragma once

#include <cstdint>

#include <reel/nn/layer.h>

namespace reel::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = DType::f32;
};

/// `linear(x, weight, bias)`. As in PyTorch, both start uniform within 1 / sqrt(in_features).
class Linear : public Layer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Variable forward(const Variable& x) override;

  /// [out_features, in_features]
  Variable weight() const { return weight_; }
  /// [out_features], or undefined.
  Variable bias() const { return bias_; }

 private:
  Variable weight_, bias_;
};

}  // namespace reel::nn
