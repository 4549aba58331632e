#pragma once

// facebook/wav2vec2-base-960h.

#include "parts.h"

namespace models::wav2vec2 {

inline constexpr int64_t kChannels = 512, kWidth = 768, kHeads = 12, kHidden = 3072, kLayers = 12;
inline constexpr int64_t kLetters = 32, kPositionTaps = 128, kPositionGroups = 16;

struct WaveLayer : nn::Layer {
  WaveLayer(int64_t inputs, int64_t kernel, int64_t stride)
      : conv(add_module("conv",
                        nn::Conv1d(inputs, kChannels, kernel, {.stride = stride, .bias = false}))) {
    if (inputs == 1) norm = &add_module("layer_norm", nn::GroupNorm(kChannels, kChannels));
  }
  Variable forward(const Variable& x) override {
    return gelu(norm == nullptr ? conv(x) : (*norm)(conv(x)));
  }

  nn::Conv1d& conv;
  nn::GroupNorm* norm = nullptr;
};

struct Projection : nn::Layer {
  Variable forward(const Variable& x) override { return projection(norm(x)); }

  nn::LayerNorm& norm = add_module("layer_norm", nn::LayerNorm(kChannels));
  nn::Linear& projection = add_module("projection", nn::Linear(kChannels, kWidth));
};

/// Each of its taps has a length and a direction.
struct PositionConv : nn::Layer {
  Variable forward(const Variable& x) override {
    const Variable weight = directions * (lengths / norm(directions, {0, 1}, true));
    const Variable y = conv1d(transpose(x, 1, 2), weight, bias,
                              {.padding = kPositionTaps / 2, .groups = kPositionGroups});
    return transpose(gelu(y.index({ellipsis, Slice{0, -1}})), 1, 2);
  }

  Variable lengths = add_parameter("weight_g", Tensor::ones({1, 1, kPositionTaps}));
  Variable directions =
      add_parameter("weight_v", Tensor::ones({kWidth, kWidth / kPositionGroups, kPositionTaps}));
  Variable bias = add_parameter("bias", Tensor::zeros({kWidth}));
};

struct Block : nn::Layer {
  Variable forward(const Variable& x) override {
    const Variable y = norm(x + heads(x, x));
    return final_norm(y + down(gelu(up(y))));
  }

  Attention& heads = add_module("attention", Attention({kWidth, kHeads}));
  nn::LayerNorm& norm = add_module("layer_norm", nn::LayerNorm(kWidth));
  nn::ModuleDict<nn::Linear>& dense = add_module<nn::ModuleDict<nn::Linear>>("feed_forward");
  nn::Linear& up = dense.insert("intermediate_dense", nn::Linear(kWidth, kHidden));
  nn::Linear& down = dense.insert("output_dense", nn::Linear(kHidden, kWidth));
  nn::LayerNorm& final_norm = add_module("final_layer_norm", nn::LayerNorm(kWidth));
};

struct Encoder : nn::Layer {
  Variable forward(const Variable& features) override {
    Variable x = norm(features + positions(features));
    for (Block& block : layers) x = block(x);
    return x;
  }

  Named<PositionConv>& positions = add_module<Named<PositionConv>>("pos_conv_embed", "conv");
  nn::LayerNorm& norm = add_module("layer_norm", nn::LayerNorm(kWidth));
  nn::ModuleList<Block>& layers = add_module("layers", nn::ModuleList<Block>(kLayers));
};

/// From sound [N, samples] at 16 kHz to the logits [N, frames, letters].
struct Model : nn::Layer {
  Model() {
    extractor.inner.append<WaveLayer>(1, 10, 5);
    for (const int kernel : {3, 3, 3, 3, 2, 2})
      extractor.inner.append<WaveLayer>(kChannels, kernel, 2);
  }
  Variable forward(const Variable& sound) override {
    return head(encoder(projection(transpose(extractor(unsqueeze(sound, 1)), 1, 2))));
  }

  /// The letters [N, S] are padded with the blank, which is 0.
  static Variable loss(const Variable& logits, const Tensor& letters) {
    const Tensor frames = Tensor::full({logits.shape()[0]}, logits.shape()[1], DType::i64);
    return ctc_loss(transpose(log_softmax(logits, -1), 0, 1), letters, frames, sum(letters != 0, 1),
                    {.reduction = Reduction::sum});
  }

  nn::ModuleDict<nn::Layer>& parts = add_module<nn::ModuleDict<nn::Layer>>("wav2vec2");
  Named<nn::Sequential>& extractor =
      parts.insert<Named<nn::Sequential>>("feature_extractor", "conv_layers");
  Projection& projection = parts.insert<Projection>("feature_projection");
  Encoder& encoder = parts.insert<Encoder>("encoder");
  nn::Linear& head = add_module("lm_head", nn::Linear(kWidth, kLetters));
};

}  // namespace models::wav2vec2
