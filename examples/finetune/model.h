#pragma once

// Llama and its relatives, with the names and layouts that `transformers` gives them.

#include <reel/io/weights.h>
#include <reel/nn/unfilled.h>
#include <reel/reel.h>

#include "config.h"

namespace llama {

using namespace reel;

/// One for each layer, or none while training.
using Caches = std::span<nn::KeyValueCache>;

struct SelfAttention : nn::Module {
  explicit SelfAttention(Config given) : config(std::move(given)) {
    if (!config.normalizes_heads) return;
    q_norm = &add_module("q_norm", nn::RMSNorm(config.head_width, {.eps = config.eps}));
    k_norm = &add_module("k_norm", nn::RMSNorm(config.head_width, {.eps = config.eps}));
  }

  Variable operator()(const Variable& x, const RotaryOptions& rotary, nn::KeyValueCache* cache) {
    const auto heads = [&](nn::Linear& projection, nn::RMSNorm* norm) {
      const Variable y =
          reshape(projection(x), {x.shape()[0], x.shape()[1], -1, config.head_width});
      return transpose(norm == nullptr ? y : (*norm)(y), 1, 2);
    };
    const Variable queries = rotary_embedding(heads(q_proj, q_norm), rotary);
    nn::CachedHeads seen{rotary_embedding(heads(k_proj, k_norm), rotary), heads(v_proj, nullptr)};
    if (cache != nullptr) seen = cache->append(seen.keys, seen.values);
    const Variable mixed = attention(queries, seen.keys, seen.values,
                                     {.causal = true,
                                      .dropout = is_training() ? config.attention_dropout : 0,
                                      .query_offset = seen.query_offset});
    return o_proj(flatten(transpose(mixed, 1, 2), 2, 3));
  }

  nn::Linear into(int64_t heads) const {
    return {config.width, heads * config.head_width, {.bias = config.has_qkv_bias}};
  }
  nn::Linear out_of(int64_t heads) const {
    return {heads * config.head_width, config.width, {.bias = config.has_output_bias}};
  }

  Config config;
  nn::Linear& q_proj = add_module("q_proj", into(config.heads));
  nn::Linear& k_proj = add_module("k_proj", into(config.key_heads));
  nn::Linear& v_proj = add_module("v_proj", into(config.key_heads));
  nn::Linear& o_proj = add_module("o_proj", out_of(config.heads));
  nn::RMSNorm *q_norm = nullptr, *k_norm = nullptr;
};

struct FeedForward : nn::Layer {
  FeedForward(int64_t width, int64_t hidden, const nn::LinearOptions& options)
      : gate_proj(add_module("gate_proj", nn::Linear(width, hidden, options))),
        up_proj(add_module("up_proj", nn::Linear(width, hidden, options))),
        down_proj(add_module("down_proj", nn::Linear(hidden, width, options))) {}

  Variable forward(const Variable& x) override {
    const auto gated = fuse([](auto gate, auto up) { return silu(gate) * up; });
    const Variable gate = gate_proj(x);
    return down_proj(gated(gate, up_proj(x)));
  }

  nn::Linear &gate_proj, &up_proj, &down_proj;
};

struct Block : nn::Module {
  explicit Block(const Config& config)
      : self_attn(add_module("self_attn", SelfAttention(config))),
        mlp(add_module("mlp",
                       FeedForward(config.width, config.hidden, {.bias = config.has_mlp_bias}))),
        first_norm(add_module("input_layernorm", nn::RMSNorm(config.width, {.eps = config.eps}))),
        second_norm(add_module("post_attention_layernorm",
                               nn::RMSNorm(config.width, {.eps = config.eps}))) {}

  Variable operator()(const Variable& x, const RotaryOptions& rotary, nn::KeyValueCache* cache) {
    const Variable y = x + self_attn(first_norm(x), rotary, cache);
    return y + mlp(second_norm(y));
  }

  SelfAttention& self_attn;
  FeedForward& mlp;
  nn::RMSNorm &first_norm, &second_norm;
};

struct Decoder : nn::Module {
  explicit Decoder(Config given) : config(std::move(given)) {}

  /// From ids [N, T], which follow those in the caches, to features [N, T, width].
  Variable operator()(const Tensor& ids, Caches caches = {}) {
    const RotaryOptions rotary{
        .offset = caches.empty() ? 0 : caches[0].length(),
        .frequencies = Tensor::from(config.frequencies, {config.head_width / 2}).to(device())};
    Variable x = embed_tokens(ids);
    size_t layer = 0;
    for (Block& block : layers) x = block(x, rotary, caches.empty() ? nullptr : &caches[layer++]);
    return norm(x);
  }

  Config config;
  nn::Embedding& embed_tokens =
      add_module("embed_tokens", nn::Embedding(config.vocabulary, config.width));
  nn::ModuleList<Block>& layers =
      add_module("layers", nn::ModuleList<Block>(config.layers, config));
  nn::RMSNorm& norm = add_module("norm", nn::RMSNorm(config.width, {.eps = config.eps}));
};

struct Model : nn::Module {
  explicit Model(const Config& config)
      : decoder(add_module("model", Decoder(config))),
        lm_head(add_module("lm_head", head(config))) {}

  nn::Linear head(const Config& config) const {
    if (config.ties_head) return nn::Linear(decoder.embed_tokens.weight());
    return {config.width, config.vocabulary, {.bias = false}};
  }

  /// The mean over windows [N, T], whose targets are the tokens that come next.
  Variable loss(const io::Batch& windows) {
    const Variable features = flatten(decoder(windows.inputs), 0, 1);
    return cross_entropy(lm_head(features), windows.targets.reshape({-1}));
  }

  /// Of the token that follows these, and those in the caches.
  Variable next_logits(const std::vector<int64_t>& ids, Caches caches) {
    return lm_head(
        flatten(select(decoder(Tensor::from(ids, {1, std::ssize(ids)}), caches), 1, -1)));
  }

  Decoder& decoder;
  nn::Linear& lm_head;
};

/// From a folder as `transformers` saves it, with the weights in one file or in shards.
inline Model load_model(const std::string& folder, const Config& config, DType dtype,
                        Device device) {
  Model model = nn::unfilled([&] { return Model(config); });
  model.to(dtype);
  model.to(device);
  const auto rename = [](const std::string& name) {
    return name.ends_with(".rotary_emb.inv_freq") ? std::string() : name;  // Older files have it.
  };
  io::load_weights(model, folder, {.rename = rename});
  return model;
}

/// The layers that get adapters, which are all that are linear but the head.
inline std::vector<std::string> adapted_layers() {
  return {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"};
}

/// The adapters are f32 even beside weights in bf16, which would lose their small updates.
inline nn::LoraOptions lora_of_rank(int64_t rank) {
  return {.rank = rank, .alpha = 2 * static_cast<double>(rank), .dtype = DType::f32};
}

}  // namespace llama
