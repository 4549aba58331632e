#pragma once

#include <reel/nn/weighted_layer.h>
#include <reel/ops/embedding.h>

namespace reel::nn {

/// `sparse` and `padding_id` are as in EmbeddingOptions.
struct EmbeddingLayerOptions {
  bool sparse = false;
  std::optional<int64_t> padding_id = {};  ///< Its row starts as zeros.
  DType dtype = DType::f32;                ///< Of the weight.
};

/// `embedding` of its input, which is ids, in a weight [count, width] that starts standard normal.
class Embedding : public WeightedLayer {
 public:
  Embedding(int64_t count, int64_t width, const EmbeddingLayerOptions& options = {});

  Variable forward(const Variable& ids) override;
  /// As it was given.
  std::optional<int64_t> padding_id() const { return options_.padding_id; }

 private:
  EmbeddingOptions options_;
};

}  // namespace reel::nn
