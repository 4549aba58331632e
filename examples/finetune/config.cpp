#include "config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <numbers>

#include "../common/json_file.h"

namespace llama {
namespace {

using nlohmann::json;

// An object in a JSON file. A setting that is null counts as absent.
struct Settings {
  bool has(const char* key) const { return values.contains(key) && !values[key].is_null(); }

  [[noreturn]] void refuse(const char* key, const std::string& rule) const {
    if (!has(key)) throw reel::Error(fmt::format("'{}' lacks {}{}; {}", path, prefix, key, rule));
    const json& value = values[key];
    const char* brackets = value.is_object() ? "{...}" : "[...]";
    const std::string shown =
        value.is_structured() ? brackets : value.dump(-1, ' ', true).substr(0, 80);
    throw reel::Error(fmt::format("'{}' sets {}{} to {}; {}", path, prefix, key, shown, rule));
  }

  int64_t size(const char* key, int64_t most, int64_t usual = 0) const {
    const int64_t value = has(key) ? whole_number(values[key]) : usual;
    if (value < 1 || value > most)
      refuse(key, fmt::format("it must be a whole number from 1 to {}", most));
    return value;
  }

  double number(const char* key, double usual) const {
    if (has(key) && !values[key].is_number()) refuse(key, "it must be a number");
    return has(key) ? values[key].get<double>() : usual;
  }

  double positive(const char* key, double usual = 0) const {
    if (number(key, usual) <= 0) refuse(key, "it must be a positive number");
    return number(key, usual);
  }

  bool flag(const char* key) const {
    if (has(key) && !values[key].is_boolean()) refuse(key, "it must be true or false");
    return has(key) && values[key].get<bool>();
  }

  std::string choice(const char* key, const std::vector<std::string>& known,
                     const std::string& usual = "") const {
    for (const std::string& each : known) {
      if (has(key) ? values[key] == each : usual == each) return each;
    }
    refuse(key, fmt::format("this program knows only {}", fmt::join(known, ", ")));
  }

  Settings part(const char* key) const {
    static const json kNone = json::object();
    if (has(key) && !values[key].is_object()) refuse(key, "it must be an object");
    return {path, has(key) ? values[key] : kNone, prefix + key + '.'};
  }

  const std::string& path;
  const json& values;
  std::string prefix = {};
};

void refuse_what_is_not_implemented(const Settings& file, const std::string& type) {
  file.choice("hidden_act", {"silu", "swish"}, "silu");
  for (const char* key : {"quantization_config", "auto_map"}) {
    if (file.has(key)) file.refuse(key, "quantized models and custom code are not supported");
  }
  constexpr const char* kWindows = "sliding windows are not supported";
  if (file.flag("use_sliding_window")) file.refuse("use_sliding_window", kWindows);
  if (type == "mistral" && file.values.value("sliding_window", json(4096)) != nullptr)
    file.refuse("sliding_window", std::string(kWindows) + ", so it must be null");
  for (const json& kind : file.values.value("layer_types", json())) {
    if (kind != "full_attention") file.refuse("layer_types", "each must be full_attention");
  }
  if (file.flag("rope_interleaved")) file.refuse("rope_interleaved", "it must be false");
}

std::vector<double> rotary_frequencies(const Settings& file, int64_t head_width) {
  const Settings rope = file.part(file.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const std::string kind = rope.choice(rope.has("rope_type") ? "rope_type" : "type",
                                       {"default", "linear", "llama3"}, "default");
  for (const Settings* each : {&file, &rope}) {
    if (each->number("partial_rotary_factor", 1) != 1)
      each->refuse("partial_rotary_factor", "it must be 1");
  }
  const double base = rope.positive("rope_theta", file.positive("rope_theta", 10000));
  const double stretch = kind == "default" ? 1 : rope.positive("factor");
  // Llama 3 leaves alone the pairs that turn often within the context that it first had.
  const auto share_left_alone = [&](double frequency) {
    const double turns =
        rope.positive("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
    const double few = rope.positive("low_freq_factor");
    const double many = rope.positive("high_freq_factor");
    if (many < few) rope.refuse("high_freq_factor", "it must be at least low_freq_factor");
    return turns <= few ? 0 : std::min((turns - few) / (many - few), 1.0);
  };
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_width; i += 2) {
    const double plain = std::pow(base, -static_cast<double>(i) / static_cast<double>(head_width));
    frequencies.push_back(
        std::lerp(plain / stretch, plain, kind == "llama3" ? share_left_alone(plain) : 0));
  }
  return frequencies;
}

Config sizes_and_parts(const Settings& file) {
  const std::string type = file.choice("model_type", {"llama", "mistral", "qwen2", "qwen3"});
  refuse_what_is_not_implemented(file, type);
  Config config{};
  config.vocabulary = file.size("vocab_size", 1 << 22);
  config.positions = file.size("max_position_embeddings", 1 << 30, 2048);
  config.width = file.size("hidden_size", 1 << 16);
  config.hidden = file.size("intermediate_size", 1 << 18);
  config.layers = file.size("num_hidden_layers", 1024);
  config.heads = file.size("num_attention_heads", 1024);
  config.key_heads = file.size("num_key_value_heads", 1024, config.heads);
  if (config.heads % config.key_heads != 0)
    file.refuse("num_key_value_heads", "it must divide num_attention_heads");
  config.head_width =
      file.size("head_dim", 1 << 16, type == "qwen3" ? 128 : config.width / config.heads);
  if (config.head_width % 2 != 0) file.refuse("head_dim", "a head's width must be even");
  config.eps = file.positive("rms_norm_eps", 1e-6);
  config.attention_dropout = file.number("attention_dropout", 0);
  config.has_output_bias = (type == "llama" || type == "qwen3") && file.flag("attention_bias");
  config.has_qkv_bias = config.has_output_bias || type == "qwen2";
  config.has_mlp_bias = type == "llama" && file.flag("mlp_bias");
  config.normalizes_heads = type == "qwen3";
  config.ties_head = file.flag("tie_word_embeddings");
  config.frequencies = rotary_frequencies(file, config.head_width);
  return config;
}

}  // namespace

Config read_config(const std::string& folder) {
  Config config{};
  const auto note_end_tokens = [&](const json& values) {
    for (const json& id : values.value("eos_token_id", json()))
      config.end_tokens.push_back(whole_number(id));
  };
  const std::string path = folder + "/config.json";
  read_json(path, [&](const json& values) {
    config = sizes_and_parts({path, values});
    note_end_tokens(values);
  });
  if (const std::string more = folder + "/generation_config.json"; std::filesystem::exists(more))
    read_json(more, note_end_tokens);
  return config;
}

std::string config_in_f32(const std::string& folder) {
  std::string text;
  read_json(folder + "/config.json", [&](json values) {
    values["dtype"] = values["torch_dtype"] = "float32";  // The new name, and the old.
    text = values.dump(2);
  });
  return text + '\n';
}

std::string adapter_config(const std::string& base, const std::vector<std::string>& targets,
                           int64_t rank, double alpha) {
  const json values{{"peft_type", "LORA"},
                    {"task_type", "CAUSAL_LM"},
                    {"base_model_name_or_path", base},
                    {"target_modules", targets},
                    {"r", rank},
                    {"lora_alpha", alpha}};
  return values.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace llama
