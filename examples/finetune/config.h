#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace llama {

/// What a model's config.json says.
struct Config {
  int64_t vocabulary, positions, width, hidden, layers, heads, key_heads, head_width;
  double eps, attention_dropout;
  bool has_qkv_bias, has_output_bias, has_mlp_bias, normalizes_heads, ties_head;
  std::vector<double> frequencies;  ///< Of the rotary embedding's pairs.
  std::vector<int64_t> end_tokens;  ///< With those of generation_config.json.
};

/// For a Llama, Mistral, Qwen2 or Qwen3. It throws for a setting that `Model` would not follow.
Config read_config(const std::string& folder);

/// The text of the folder's config.json, changed to say that the weights are f32.
std::string config_in_f32(const std::string& folder);

/// The text of peft's adapter_config.json.
std::string adapter_config(const std::string& base, const std::vector<std::string>& targets,
                           int64_t rank, double alpha);

}  // namespace llama
