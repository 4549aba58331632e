#pragma once

// google/vit-base-patch16-224, for images of any size.

#include "parts.h"

namespace models::vit {

inline constexpr int64_t kWidth = 768, kHeads = 12, kHidden = 3072, kLayers = 12, kClasses = 1000;
inline constexpr int64_t kPatch = 16, kTrainedSide = 224 / kPatch;
inline constexpr nn::NormOptions kNorm{.eps = 1e-12};

using Dense = Named<nn::Linear>;

struct Embeddings : nn::Layer {
  Variable forward(const Variable& images) override {
    const Variable patches = patch_embeddings(images);
    const Variable trained = reshape(positions.index({ellipsis, Slice{1}, Slice{}}),
                                     {1, kTrainedSide, kTrainedSide, -1});
    const Variable resized = interpolate(
        permute(trained, {0, 3, 1, 2}),
        {.size = {patches.shape()[2], patches.shape()[3]}, .mode = Interpolation::bicubic});
    const Variable first = token + positions.index({Slice{}, Slice{0, 1}});
    return concat(
        {repeat(first, {images.shape()[0], 1, 1}), transpose(flatten(patches + resized, 2), 1, 2)},
        1);
  }

  Variable token = add_parameter("cls_token", Tensor::zeros({1, 1, kWidth}));
  Variable positions = add_parameter("position_embeddings",
                                     Tensor::zeros({1, kTrainedSide * kTrainedSide + 1, kWidth}));
  Named<nn::Conv2d>& patch_embeddings = add_module<Named<nn::Conv2d>>(
      "patch_embeddings", "projection", 3, kWidth, kPatch, nn::ConvLayerOptions{.stride = kPatch});
};

struct SelfAttention : nn::Layer {
  Variable forward(const Variable& x) override { return output(heads(x, x)); }

  Attention& heads =
      add_module("attention", Attention({kWidth, kHeads, {"query", "key", "value"}}));
  Dense& output = add_module("output", Dense("dense", kWidth, kWidth));
};

struct Block : nn::Layer {
  Variable forward(const Variable& x) override {
    const Variable y = x + attend(before(x));
    return y + output(gelu(intermediate(after(y))));
  }

  nn::LayerNorm& before = add_module("layernorm_before", nn::LayerNorm(kWidth, kNorm));
  SelfAttention& attend = add_module<SelfAttention>("attention");
  nn::LayerNorm& after = add_module("layernorm_after", nn::LayerNorm(kWidth, kNorm));
  Dense& intermediate = add_module("intermediate", Dense("dense", kWidth, kHidden));
  Dense& output = add_module("output", Dense("dense", kHidden, kWidth));
};

struct Backbone : nn::Layer {
  Backbone() {
    for (int64_t i = 0; i < kLayers; ++i) encoder.inner.append<Block>();
  }
  Variable forward(const Variable& images) override { return norm(encoder(embeddings(images))); }

  Embeddings& embeddings = add_module<Embeddings>("embeddings");
  Named<nn::Sequential>& encoder = add_module<Named<nn::Sequential>>("encoder", "layer");
  nn::LayerNorm& norm = add_module("layernorm", nn::LayerNorm(kWidth, kNorm));
};

/// From images [N, 3, H, W] to logits.
struct Model : nn::Layer {
  Variable forward(const Variable& images) override {
    return classifier(backbone(images).index({Slice{}, 0}));
  }

  Backbone& backbone = add_module<Backbone>("vit");
  nn::Linear& classifier = add_module("classifier", nn::Linear(kWidth, kClasses));
};

}  // namespace models::vit
