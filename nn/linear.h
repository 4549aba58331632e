#pragma once

#include <cstdint>

#include <reel/nn/weighted_layer.h>

namespace reel::nn {

/// For a Linear with a weight of its own.
struct LinearOptions {
  bool bias = true;          ///< False leaves it out.
  DType dtype = DType::f32;  ///< Of the parameters.
};

/// `linear`, with a weight [out_features, in_features] and a bias [out_features]. As in PyTorch,
/// both start uniform within 1 / sqrt(in_features).
class Linear : public WeightedLayer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  /// Shares another layer's weight, such as an embedding's, and has no bias.
  explicit Linear(const Variable& tied_weight);

  Variable forward(const Variable& x) override;
};

}  // namespace reel::nn
