#pragma once

#include <string>
#include <vector>

#include "resnet.h"

// A model as timm keeps it: a folder with model.safetensors and config.json.

ResNetShape read_shape(const std::string& folder);

/// It keeps its head if the folder has a config.json with these same classes. Otherwise it gets a
/// head of zeros, to which all classes are equally likely.
ResNet load_resnet(const std::string& folder, const std::vector<std::string>& classes);

/// The text of config.json, which also says how a PhotoSet prepares an image. Throws for a class
/// whose name is not UTF-8.
std::string timm_config(const ResNetShape& shape, const std::vector<std::string>& classes,
                        int64_t image_size);
