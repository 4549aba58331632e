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

/// `mode`, `sparse` and `padding_id` are as in EmbeddingBagOptions.
struct EmbeddingBagLayerOptions {
  BagMode mode = BagMode::mean;
  bool sparse = false;
  bool include_last_offset = false;        ///< The offsets end with one more, the number of ids.
  std::optional<int64_t> padding_id = {};  ///< Its row starts as zeros.
  DType dtype = DType::f32;                ///< Of the weight.
};

/// `embedding_bag`, in a weight [count, width] that starts standard normal.
class EmbeddingBag : public WeightedLayer {
 public:
  EmbeddingBag(int64_t count, int64_t width, const EmbeddingBagLayerOptions& options = {});

  /// For ids [bags, length]. The output is [bags, width].
  Variable forward(const Variable& ids) override;
  using Layer::operator();
  /// For a vector of ids, or without offsets as above. For `sum`, the weights are a factor for each
  /// id. Hooks see the ids.
  Variable operator()(const Variable& ids, const Tensor& offsets, const Variable& weights = {});

 private:
  EmbeddingBagLayerOptions options_;
};

}  // namespace reel::nn
