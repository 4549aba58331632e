#pragma once

// A model as the Hugging Face hub keeps it: config.json, model.safetensors, tokenizer.json.
// Some have vocab.json and merges.txt in place of the last.

#include <reel/data/tokenizer.h>

#include <string>

#include "model.h"

namespace gpt2 {

constexpr const char* kEndOfText = "<|endoftext|>";

data::Tokenizer load_tokenizer(const std::string& folder);
Model load_model(const std::string& folder);

/// Makes the folder, and throws if the model could not be saved there.
void prepare_folder(const std::string& folder);
/// With the other files of the folder that it came from. A failure leaves an earlier model whole.
void save_model(const Model& model, const std::string& from, const std::string& to);

}  // namespace gpt2
