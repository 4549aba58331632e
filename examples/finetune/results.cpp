#include "results.h"

#include <reel/io/safetensors.h>
#include <reel/io/text.h>

#include <filesystem>

#include "config.h"

namespace llama {
namespace {

using namespace reel;
namespace fs = std::filesystem;

constexpr const char* kWeights = "/model/model.safetensors";
constexpr const char* kAdapterWeights = "/adapter/adapter_model.safetensors";
constexpr const char* kAdapterConfig = "/adapter/adapter_config.json";

std::string with_its_folder(const std::string& path) {
  fs::create_directories(fs::path(path).parent_path());
  return path;
}

}  // namespace

Results::Results(std::string folder, const std::string& base) : folder_(std::move(folder)) {
  texts_["/model/config.json"] = config_in_f32(base);
  for (const std::string name :
       {"/generation_config.json", "/tokenizer.json", "/tokenizer_config.json",
        "/special_tokens_map.json", "/added_tokens.json", "/vocab.json", "/merges.txt",
        "/chat_template.jinja"}) {
    if (fs::exists(base + name)) {
      texts_["/model" + name] = io::read_text(base + name);
    } else {
      absent_.push_back("/model" + name);
    }
  }
  absent_.insert(absent_.end(), {kAdapterWeights, kAdapterConfig});
}

void Results::plan_adapter(const std::string& base, const std::vector<std::string>& targets,
                           const nn::LoraOptions& lora) {
  std::erase(absent_, kAdapterWeights);
  std::erase(absent_, kAdapterConfig);
  texts_[kAdapterConfig] = adapter_config(fs::canonical(base), targets, lora.rank, lora.alpha);
}

std::vector<FlaggedPath> Results::prepare() const {
  std::vector<FlaggedPath> files;
  const auto add = [&](const std::string& name) {
    files.push_back({"--save", with_its_folder(folder_ + name)});
  };
  add(kWeights);
  if (texts_.contains(kAdapterConfig)) add(kAdapterWeights);
  for (const auto& [name, text] : texts_) add(name);
  for (const std::string& name : absent_) {
    if (fs::exists(folder_ + name)) add(name);
  }
  return files;
}

void Results::save(const nn::Module& model, const nn::StateDict& adapter) const {
  nn::StateDict weights;  // Not `state_dict`, which would copy them, and list a tied one twice.
  for (const auto& [name, value] : model.named_parameters()) weights.emplace(name, value.value());
  nn::StateDict for_peft;
  for (const auto& [name, value] : adapter) for_peft.emplace("base_model.model." + name, value);

  write_together(folder_, [&](const std::string& staging) {
    for (const auto& [name, text] : texts_) io::write_text(with_its_folder(staging + name), text);
    const io::Metadata for_pytorch{{"format", "pt"}};
    io::save_safetensors(staging + kWeights, weights, for_pytorch);
    if (!adapter.empty()) io::save_safetensors(staging + kAdapterWeights, for_peft, for_pytorch);
  });
  for (const std::string& name : absent_) fs::remove(folder_ + name);
}

}  // namespace llama
