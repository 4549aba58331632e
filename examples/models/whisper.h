#pragma once

// openai/whisper-tiny.

#include "parts.h"

namespace models::whisper {

inline constexpr int64_t kWidth = 384, kHeads = 6, kHidden = 1536, kLayers = 4, kMels = 80;
inline constexpr int64_t kFrames = 1500, kLongestText = 448, kVocabulary = 51865;

struct Block : nn::Module {
  explicit Block(bool is_decoder) {
    if (!is_decoder) return;
    across_norm = &add_module("encoder_attn_layer_norm", nn::LayerNorm(kWidth));
    across = &add_module("encoder_attn", Attention(config));
  }

  Variable operator()(Variable x, const Variable& audio = {}) const {
    const Variable unit = own_norm(x);
    x = x + own(unit, unit, {.causal = across != nullptr});
    if (across != nullptr) x = x + (*across)((*across_norm)(x), audio);
    return x + fc2(gelu(fc1(final_norm(x))));
  }

  Attention::Config config{.width = kWidth, .heads = kHeads, .biases = {true, false, true, true}};
  nn::LayerNorm& own_norm = add_module("self_attn_layer_norm", nn::LayerNorm(kWidth));
  Attention& own = add_module("self_attn", Attention(config));
  nn::LayerNorm* across_norm = nullptr;
  Attention* across = nullptr;
  nn::LayerNorm& final_norm = add_module("final_layer_norm", nn::LayerNorm(kWidth));
  nn::Linear& fc1 = add_module("fc1", nn::Linear(kWidth, kHidden));
  nn::Linear& fc2 = add_module("fc2", nn::Linear(kHidden, kWidth));
};

struct Encoder : nn::Layer {
  Variable forward(const Variable& mels) override {
    Variable x = transpose(gelu(conv2(gelu(conv1(mels)))), 1, 2) + positions.weight();
    for (const Block& block : layers) x = block(x);
    return norm(x);
  }

  nn::Conv1d& conv1 = add_module("conv1", nn::Conv1d(kMels, kWidth, 3, {.padding = 1}));
  nn::Conv1d& conv2 =
      add_module("conv2", nn::Conv1d(kWidth, kWidth, 3, {.stride = 2, .padding = 1}));
  nn::Embedding& positions = add_module("embed_positions", nn::Embedding(kFrames, kWidth));
  nn::ModuleList<Block>& layers = add_module("layers", nn::ModuleList<Block>(kLayers, false));
  nn::LayerNorm& norm = add_module("layer_norm", nn::LayerNorm(kWidth));
};

struct Decoder : nn::Module {
  Variable operator()(const Tensor& ids, const Variable& audio) const {
    Variable x = tokens(ids) + positions(arange(ids.shape()[1]));
    for (const Block& block : layers) x = block(x, audio);
    return linear(norm(x), tokens.weight());
  }

  nn::Embedding& tokens = add_module("embed_tokens", nn::Embedding(kVocabulary, kWidth));
  nn::Embedding& positions = add_module("embed_positions", nn::Embedding(kLongestText, kWidth));
  nn::ModuleList<Block>& layers = add_module("layers", nn::ModuleList<Block>(kLayers, true));
  nn::LayerNorm& norm = add_module("layer_norm", nn::LayerNorm(kWidth));
};

/// From a log-mel spectrogram [N, 80, 3000] and the text so far [N, T] to the next tokens' logits.
struct Model : nn::Module {
  Variable operator()(const Variable& mels, const Tensor& ids) const {
    return decoder(ids, encoder(mels));
  }

  nn::ModuleDict<nn::Module>& halves = add_module<nn::ModuleDict<nn::Module>>("model");
  Encoder& encoder = halves.insert<Encoder>("encoder");
  Decoder& decoder = halves.insert<Decoder>("decoder");
};

}  // namespace models::whisper
