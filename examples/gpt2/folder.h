#pragma once

// A model as the Hugging Face hub keeps it: config.json, model.safetensors, vocab.json, merges.txt.

#include <string>

#include "model.h"

namespace gpt2 {

Model load_model(const std::string& folder);

/// Makes the folder, and throws if the model could not be saved there.
void prepare_folder(const std::string& folder);
/// With the other files of the folder that it came from. A failure leaves an earlier model whole.
void save_model(const Model& model, const std::string& from, const std::string& to);

}  // namespace gpt2
