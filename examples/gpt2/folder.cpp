#include "folder.h"

#include <fmt/format.h>

#include <filesystem>

#include "../common/files.h"
#include "json_file.h"

namespace gpt2 {
namespace {

constexpr std::string_view kPrefix = "transformer.";
constexpr std::array kFiles{"/model.safetensors", "/config.json", "/vocab.json", "/merges.txt"};

Config read_config(const std::string& path) {
  Config config{};
  read_json(path, [&](const nlohmann::json& json) {
    const nlohmann::json assumed{{"model_type", "gpt2"},
                                 {"activation_function", "gelu_new"},
                                 {"scale_attn_weights", true},
                                 {"scale_attn_by_inverse_layer_idx", false},
                                 {"tie_word_embeddings", true}};
    for (const auto& [key, value] : assumed.items()) {
      if (json.value(key, value) == value) continue;
      throw Error(fmt::format("'{}' sets {} to {}; it must be {}", path, key, json[key].dump(),
                              value.dump()));
    }
    const auto size = [&](const char* key, int64_t most) {
      const auto value = whole_number(json.at(key));
      if (value < 1 || value > most)
        throw Error(fmt::format("'{}' sets {} to {}; it must be a whole number from 1 to {}", path,
                                key, json[key].dump(), most));
      return value;
    };
    const auto number = [&](const char* key, double usual) {
      if (!json.contains(key) || json[key].is_number()) return json.value(key, usual);
      throw Error(
          fmt::format("'{}' sets {} to {}; it must be a number", path, key, json[key].dump()));
    };
    config = {size("vocab_size", 1 << 20), size("n_positions", 1 << 20),
              size("n_embd", 1 << 14),     size("n_layer", 256),
              size("n_head", 256),         number("layer_norm_epsilon", 1e-5),
              number("embd_pdrop", 0.1),   number("attn_pdrop", 0.1),
              number("resid_pdrop", 0.1)};
  });
  if (config.width % config.heads != 0)
    throw Error(fmt::format("in '{}', n_head must divide n_embd", path));
  return config;
}

}  // namespace

Model load_model(const std::string& folder) {
  const Config config = read_config(folder + "/config.json");
  if (!std::filesystem::exists(folder + "/model.safetensors") &&
      std::filesystem::exists(folder + "/pytorch_model.bin")) {
    throw Error(
        fmt::format("'{}' has no model.safetensors, and its pytorch_model.bin is a PyTorch pickle; "
                    "convert it with save_pretrained in transformers",
                    folder));
  }
  nn::StateDict values;
  for (const auto& [name, value] : io::load_safetensors(folder + "/model.safetensors")) {
    // Older files also hold the causal masks, and a copy of the tied head.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
        name == "lm_head.weight")
      continue;
    values.emplace(name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0), value);
  }
  Model model(config);
  model.load_state_dict(values);
  return model;
}

void prepare_folder(const std::string& folder) {
  std::filesystem::create_directories(folder);
  for (const char* name : kFiles) require_writable({{"--save", folder + name}});
}

void save_model(const Model& model, const std::string& from, const std::string& to) {
  nn::StateDict values;
  for (const auto& [name, value] : model.named_parameters())
    values.emplace(std::string(kPrefix) + name, value.value());
  // The four files belong together, so none replaces an earlier one until all are written.
  const std::string staging = to + "/.saving";
  std::filesystem::create_directory(staging);
  try {
    io::save_safetensors(staging + kFiles[0], values, {{"format", "pt"}});
    for (const char* name : std::span(kFiles).subspan(1))
      io::write_text(staging + name, io::read_text(from + name));
  } catch (...) {
    std::filesystem::remove_all(staging);
    throw;
  }
  for (const char* name : kFiles) std::filesystem::rename(staging + name, to + name);
  std::filesystem::remove_all(staging);
}

}  // namespace gpt2
