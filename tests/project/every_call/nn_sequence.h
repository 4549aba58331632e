#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace sequence_layer_calls {

using namespace reel;

[[gnu::used]] inline void transformers(const Variable& x, const Tensor& mask) {
  const nn::TransformerOptions options{.dim_feedforward = 16,
                                       .dropout = 0,
                                       .activation = gelu,
                                       .layer_norm_eps = 1e-6,
                                       .batch_first = true,
                                       .norm_first = true,
                                       .bias = false,
                                       .dtype = DType::bf16};
  nn::TransformerEncoderLayer encoder(8, 2, options);
  yields<Variable>(encoder(x), encoder.forward(x), encoder(x, {.key_padding_mask = mask}));
  const nn::TransformerDecoderLayer decoder(8, 2);
  yields<Variable>(decoder(x, x), decoder(x, x, {.causal = true}, {.key_padding_mask = mask}));
}

[[gnu::used]] inline void caches(const Variable& x, const Tensor& ids) {
  nn::KeyValueCache cache;
  const auto [keys, values, offset] = cache.append(x, x);
  const nn::CachedHeads all = cache.append(keys, values);
  yields<Variable>(all.keys, all.values);
  yields<int64_t>(all.query_offset, cache.length());
  nn::KeyValueCache fork = cache;
  fork.truncate(offset);
  fork.reorder(ids);
  fork.clear();
}

[[gnu::used]] inline void bags(const Tensor& ids, const Variable& weights) {
  const nn::EmbeddingBagLayerOptions options{.mode = BagMode::sum,
                                             .sparse = true,
                                             .include_last_offset = true,
                                             .padding_id = 0,
                                             .dtype = DType::f64};
  nn::EmbeddingBag bag(10, 4, options);
  yields<Variable>(bag(ids), bag.forward(ids), bag(ids, ids), bag(ids, ids, weights));
}

[[gnu::used]] inline void dicts(const Variable& x) {
  nn::ModuleDict<nn::Layer> dict;
  yields<nn::Linear>(dict.insert("left", nn::Linear(4, 4)), dict.insert<nn::Linear>("right", 4, 4));
  yields<size_t>(dict.size());
  yields<bool>(dict.contains("left"), dict.begin() == dict.end());
  for (const auto& [key, part] : dict) yields<Variable>(part(x), dict[key](x));
  const nn::ModuleDict<nn::Layer>::Entry& first = *dict.begin();
  yields<Variable>(first.part(x), dict[first.key](x));
  for (const nn::NamedModule& each : dict.named_modules()) each.module.train(each.name.empty());
}

[[gnu::used]] inline void adapters(nn::Module& model) {
  const nn::LoraOptions options{.rank = 4, .alpha = 16, .dropout = 0.1, .dtype = DType::f32};
  yields<std::vector<std::string>>(nn::add_lora(model),
                                   nn::add_lora(model, {"q_proj", "v_proj"}, options));
  yields<std::vector<Variable>>(nn::lora_parameters(model));
  const nn::StateDict values = nn::lora_state_dict(model);
  yields<LoadReport>(nn::load_lora_state_dict(model, values),
                     nn::load_lora_state_dict(model, values, {.strict = false}));
  nn::merge_lora(model);
  nn::remove_lora(model);
}

}  // namespace sequence_layer_calls
