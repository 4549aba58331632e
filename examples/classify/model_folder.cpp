#include "model_folder.h"

#include <fmt/format.h>
#include <reel/io/weights.h>
#include <reel/nn/unfilled.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "photos.h"

using namespace reel;
using nlohmann::json;

namespace {

bool has_classes(const std::string& folder, const std::vector<std::string>& classes) {
  const std::string path = folder + "/config.json";
  if (!std::filesystem::exists(path)) return false;
  const json config = json::parse(io::read_text(path), nullptr, false);
  if (!config.is_object()) throw Error(fmt::format("'{}' is not a JSON object", path));
  return config.contains("label_names") && config["label_names"] == json(classes);
}

}  // namespace

ResNetShape read_shape(const std::string& folder) {
  const io::Weights weights(folder);
  if (!weights.contains("conv1.weight") || !weights.contains("layer1.0.conv1.weight") ||
      weights.contains("layer1.0.conv3.weight")) {
    throw Error(fmt::format(
        "'{}' is not a ResNet of basic blocks with timm's names, as resnet18 and resnet34 are",
        folder));
  }
  ResNetShape shape{weights.read("conv1.weight").shape()[0], {0, 0, 0, 0}};
  for (size_t stage = 0; stage < shape.blocks.size(); ++stage) {
    int64_t& count = shape.blocks[stage];
    while (weights.contains(fmt::format("layer{}.{}.conv1.weight", stage + 1, count))) ++count;
  }
  return shape;
}

ResNet load_resnet(const std::string& folder, const std::vector<std::string>& classes) {
  const ResNetShape shape = read_shape(folder);
  ResNet model = nn::unfilled([&] { return ResNet(shape, std::ssize(classes)); });
  nn::StateDict weights = io::load_safetensors(folder);
  if (!has_classes(folder, classes)) {
    for (const auto& [name, param] : model.head().named_parameters())
      weights["fc." + name] = Tensor::zeros(param.shape());
  }
  model.load_state_dict(weights);
  return model;
}

std::string timm_config(const ResNetShape& shape, const std::vector<std::string>& classes,
                        int64_t image_size) {
  for (const std::string& name : classes) {
    try {
      json(name).dump();
    } catch (const json::type_error&) {
      throw Error(fmt::format("the name of the class '{}' is not UTF-8; rename its folder", name));
    }
  }
  const int64_t depth = 2 + 2 * std::reduce(shape.blocks.begin(), shape.blocks.end());
  const json config{{"architecture", fmt::format("resnet{}", depth)},
                    {"num_classes", classes.size()},
                    {"label_names", classes},
                    {"pretrained_cfg",
                     {{"input_size", {3, image_size, image_size}},
                      {"interpolation", "bicubic"},
                      {"crop_pct", kCroppedShare},
                      {"crop_mode", "center"},
                      {"mean", kImageNetMean},
                      {"std", kImageNetDeviation},
                      {"num_classes", classes.size()},
                      {"first_conv", "conv1"},
                      {"classifier", "fc"}}}};
  return config.dump(2) + "\n";
}
