#pragma once

// google-t5/t5-small.

#include <cmath>

#include "parts.h"

namespace models::t5 {

inline constexpr int64_t kWidth = 512, kHeads = 8, kHidden = 2048, kLayers = 6, kVocabulary = 32128;
inline constexpr int64_t kBuckets = 32, kFarthest = 128;
inline constexpr nn::RMSNormOptions kNorm{.eps = 1e-6};

struct BiasedAttention : Attention {
  explicit BiasedAttention(bool has_table)
      : Attention({kWidth, kHeads, {"q", "k", "v", "o"}, {false, false, false, false}}) {
    if (has_table) table = &add_module("relative_attention_bias", nn::Embedding(kBuckets, kHeads));
  }

  /// [heads, length, length]. Near keys have a bucket each, and far ones share ever wider ones.
  Variable position_bias(int64_t length, bool is_causal) const {
    const Tensor ahead = arange(length) - arange(length).index({Slice{}, newaxis});
    const int64_t buckets = is_causal ? kBuckets : kBuckets / 2;
    const int64_t exact = buckets / 2;
    const Tensor distance = is_causal ? relu(-ahead) : abs(ahead);
    const Variable growth = log(cast(distance, DType::f32) / exact) /
                            std::log(static_cast<double>(kFarthest) / static_cast<double>(exact));
    const Variable far = minimum(exact + cast(relu(growth) * exact, DType::i64), buckets - 1);
    const Variable side = cast(ahead > 0, DType::i64) * (is_causal ? 0 : buckets);
    return permute((*table)(side + where(distance < exact, distance, far)), {2, 0, 1});
  }

  nn::Embedding* table = nullptr;
};

struct AttentionStep : nn::Module {
  AttentionStep(const std::string& name, bool has_table)
      : heads(add_module<BiasedAttention>(name, has_table)) {}

  /// Without a source, it attends to x.
  Variable operator()(const Variable& x, const Variable& source, AttentionOptions options) const {
    const Variable unit = norm(x);
    options.scale = 1;
    return x + heads(unit, source.defined() ? source : unit, options);
  }

  BiasedAttention& heads;
  nn::RMSNorm& norm = add_module("layer_norm", nn::RMSNorm(kWidth, kNorm));
};

struct FeedForwardStep : nn::Layer {
  Variable forward(const Variable& x) override { return x + down(relu(up(norm(x)))); }

  nn::ModuleDict<nn::Linear>& dense = add_module<nn::ModuleDict<nn::Linear>>("DenseReluDense");
  nn::Linear& up = dense.insert("wi", nn::Linear(kWidth, kHidden, {.bias = false}));
  nn::Linear& down = dense.insert("wo", nn::Linear(kHidden, kWidth, {.bias = false}));
  nn::RMSNorm& norm = add_module("layer_norm", nn::RMSNorm(kWidth, kNorm));
};

struct Block : nn::Module {
  Block(bool is_decoder, bool is_first)
      : own(steps.append<AttentionStep>("SelfAttention", is_first)),
        across(is_decoder ? &steps.append<AttentionStep>("EncDecAttention", false) : nullptr) {}

  nn::ModuleList<nn::Module>& steps = add_module<nn::ModuleList<nn::Module>>("layer");
  AttentionStep& own;
  AttentionStep* across;
  FeedForwardStep& feed_forward = steps.append<FeedForwardStep>();
};

struct Stack : nn::Module {
  explicit Stack(bool is_decoder) {
    for (int64_t i = 0; i < kLayers; ++i) blocks.append<Block>(is_decoder, i == 0);
  }

  /// `is_token` [N, 1, 1, S] hides the source's padding. Only the decoder has what is `encoded`.
  Variable operator()(Variable x, const Tensor& is_token, const Variable& encoded = {}) const {
    const bool is_decoder = encoded.defined();
    Variable bias = blocks[0].own.heads.position_bias(x.shape()[1], is_decoder);
    if (!is_decoder) bias = where(is_token, bias, -INFINITY);
    for (const Block& block : blocks) {
      x = block.own(x, {}, {.causal = is_decoder, .mask = bias});
      if (is_decoder) x = (*block.across)(x, encoded, {.mask = is_token});
      x = block.feed_forward(x);
    }
    return norm(x);
  }

  nn::ModuleList<Block>& blocks = add_module<nn::ModuleList<Block>>("block");
  nn::RMSNorm& norm = add_module("final_layer_norm", nn::RMSNorm(kWidth, kNorm));
};

/// From a source [N, S], padded with zeros, and the text so far [N, T] to the next tokens' logits.
struct Model : nn::Module {
  Variable operator()(const Tensor& source, const Tensor& ids) const {
    const Tensor is_token = (source != 0).index({Slice{}, newaxis, newaxis}).to(device());
    const Variable features = decoder(shared(ids), is_token, encoder(shared(source), is_token));
    return linear(features / std::sqrt(kWidth), shared.weight());
  }

  nn::Embedding& shared = add_module("shared", nn::Embedding(kVocabulary, kWidth));
  Stack& encoder = add_module<Stack>("encoder", false);
  Stack& decoder = add_module<Stack>("decoder", true);
};

}  // namespace models::t5
