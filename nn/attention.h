#pragma once

#include <array>
#include <optional>

#include <reel/nn/linear.h>

namespace reel::nn {

/// As for PyTorch's MultiheadAttention.
struct MultiheadOptions {
  double dropout = 0;                           ///< Of the attention weights, in training.
  bool bias = true;                             ///< Of the projections on both sides.
  std::optional<int64_t> kdim = {}, vdim = {};  ///< The keys' and values' widths, if they differ.
  bool batch_first = false;  ///< Of the inputs and the output, and not of the masks.
  DType dtype = DType::f32;  ///< Of the parameters.
};

/// As in PyTorch's module, and unlike in `attention`, true means hidden. Floats are added to the
/// scores.
struct AttentionMasks {
  Variable key_padding_mask = {};  ///< [N, keys]
  Variable attn_mask = {};         ///< [queries, keys] or [N heads, queries, keys]
  bool causal = false;             ///< Query i sees keys 0 to i, beside what the masks hide.
  /// As in AttentionOptions: `causal` needs it unless there are as many queries as keys.
  std::optional<int64_t> query_offset = {};
};

/// With PyTorch's parameters. It returns the output alone, since the weights never exist at once.
class MultiheadAttention : public Module {
 public:
  /// Throws unless the heads divide the width.
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadOptions& options = {});

  /// Each is [length, N, width], or with `batch_first` [N, length, width], or [length, width]. The
  /// output has the query's shape.
  Variable operator()(const Variable& query, const Variable& key, const Variable& value,
                      const AttentionMasks& masks = {}) const;

 private:
  Variable attend(const Variable& query, const Variable& key, const Variable& value,
                  const AttentionMasks& masks) const;
  std::array<Variable, 3> without_padding(std::array<Variable, 3> inputs,
                                          const Variable& mask) const;
  std::array<Variable, 3> project(const std::array<Variable, 3>& inputs) const;
  Variable joint_mask(const AttentionMasks& masks, const Shape& of_scores, bool is_batched,
                      DType dtype) const;

  int64_t width_, heads_;
  MultiheadOptions options_;
  Variable joint_weight_, bias_;
  std::array<Variable, 3> weights_;  // In place of the joint one, where the widths differ.
  Linear* output_;
};

}  // namespace reel::nn
