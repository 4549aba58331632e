#pragma once

#include <cstdint>

#include <reel/nn/weighted_layer.h>

namespace reel::detail {
struct LoraSite;
}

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

  /// With the output of its adapter added, if `add_lora` has given it one. `weight` lacks that.
  Variable forward(const Variable& x) override;

 private:
  friend detail::LoraSite;

  struct Adapter {
    Linear *down = nullptr, *up = nullptr;
    double scale = 0, dropout = 0;
  };
  Adapter adapter_;
};

}  // namespace reel::nn
