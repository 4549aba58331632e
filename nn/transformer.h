#pragma once

#include <reel/nn/attention.h>
#include <reel/nn/key_value_cache.h>
#include <reel/nn/normalize.h>
#include <reel/ops/elementwise.h>

namespace reel::nn {

/// As for PyTorch's TransformerEncoderLayer and TransformerDecoderLayer.
struct TransformerOptions {
  int64_t dim_feedforward = 2048;  ///< The width between the two linear layers.
  double dropout = 0.1;  ///< In training: of attention weights, the activation and each branch.
  /// Between the linear layers: a function such as `gelu`, or a lambda that captures nothing.
  Variable (*activation)(const Variable&) = relu;
  double layer_norm_eps = 1e-5;  ///< As in NormOptions.
  bool batch_first = false;      ///< As in MultiheadOptions.
  bool norm_first = false;       ///< Normalizes each branch's input, and not each sum.
  bool bias = true;              ///< Of the projections, the linear layers and the norms.
  DType dtype = DType::f32;      ///< Of the parameters.
};

/// Self-attention and then a feed-forward network, each added to its input, with PyTorch's
/// parameters: "self_attn", "linear1", "linear2", "norm1" and "norm2".
class TransformerEncoderLayer : public Layer {
 public:
  /// Throws unless the heads divide the width.
  TransformerEncoderLayer(int64_t width, int64_t heads, const TransformerOptions& options = {});

  /// x is as MultiheadAttention's query, and the output has its shape.
  Variable forward(const Variable& x) override;
  using Layer::operator();
  /// Likewise, with masks. Hooks see x.
  Variable operator()(const Variable& x, const AttentionMasks& masks);

 private:
  TransformerOptions options_;
  MultiheadAttention* self_attention_;
  Linear *widen_, *narrow_;
  LayerNorm *first_norm_, *second_norm_;
};

/// Likewise, with attention to an encoder's output in between: "self_attn", "multihead_attn",
/// "linear1", "linear2", "norm1", "norm2" and "norm3".
class TransformerDecoderLayer : public Module {
 public:
  /// Throws unless the heads divide the width.
  TransformerDecoderLayer(int64_t width, int64_t heads, const TransformerOptions& options = {});

  /// The output has the target's shape. As in PyTorch, it is causal only if the masks say so.
  Variable operator()(const Variable& target, const Variable& memory,
                      const AttentionMasks& target_masks = {},
                      const AttentionMasks& memory_masks = {}) const;

 private:
  TransformerOptions options_;
  MultiheadAttention *self_attention_, *cross_attention_;
  Linear *widen_, *narrow_;
  LayerNorm *first_norm_, *second_norm_, *third_norm_;
};

}  // namespace reel::nn
