#include "folder.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <sstream>

#include "../common/files.h"
#include "../common/json_file.h"

namespace gpt2 {
namespace {

constexpr std::string_view kPrefix = "transformer.";
constexpr std::array kFiles{"/model.safetensors", "/config.json", "/tokenizer.json"};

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
      const auto value = json.at(key).is_number() ? json[key].get<double>() : 0;
      if (value < 1 || value > static_cast<double>(most) || value != std::trunc(value))
        throw Error(fmt::format("'{}' sets {} to {}; it must be a whole number from 1 to {}", path,
                                key, json[key].dump(), most));
      return static_cast<int64_t>(value);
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

bool has_two_file_tokenizer(const std::string& folder) {
  return !std::filesystem::exists(folder + "/tokenizer.json") &&
         std::filesystem::exists(folder + "/vocab.json");
}

// The tokenizer.json that vocab.json and merges.txt stand for in a GPT-2.
std::string joined_tokenizer(const std::string& folder) {
  nlohmann::json whole{
      {"pre_tokenizer",
       {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}}}};
  whole["decoder"] = whole["pre_tokenizer"];
  nlohmann::json& model = whole["model"] = {{"type", "BPE"}, {"merges", nlohmann::json::array()}};
  read_json(folder + "/vocab.json", [&](const nlohmann::json& ids) {
    for (const nlohmann::json& id : ids) static_cast<void>(id.get<double>());  // Or it throws.
    whole["added_tokens"][0] = {{"id", ids.at(kEndOfText)}, {"content", kEndOfText},
                                {"special", true},          {"normalized", false},
                                {"single_word", false},     {"lstrip", false},
                                {"rstrip", false}};
    model["vocab"] = ids;
  });
  std::istringstream lines(read_lines(folder + "/merges.txt"));
  for (std::string line; std::getline(lines, line);)
    if (!line.empty() && !line.starts_with("#version")) model["merges"].push_back(line);
  if (model["merges"].size() + 257 < model["vocab"].size()) {
    throw Error(
        fmt::format("'{}/merges.txt' has {} merges, too few for {} tokens; it may be cut off",
                    folder, model["merges"].size(), model["vocab"].size()));
  }
  return whole.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

data::Tokenizer load_tokenizer(const std::string& folder) {
  if (!has_two_file_tokenizer(folder)) return data::Tokenizer(folder);
  const std::string json = joined_tokenizer(folder);
  try {
    return data::Tokenizer::from_json(json);
  } catch (const Error& error) {
    throw Error(
        fmt::format("cannot use vocab.json and merges.txt of '{}': {}", folder, error.what()));
  }
}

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
  write_together(to, [&](const std::string& staging) {
    io::save_safetensors(staging + kFiles[0], values, {{"format", "pt"}});
    io::write_text(staging + kFiles[1], io::read_text(from + kFiles[1]));
    io::write_text(staging + kFiles[2], has_two_file_tokenizer(from)
                                            ? joined_tokenizer(from)
                                            : io::read_text(from + kFiles[2]));
  });
}

}  // namespace gpt2
