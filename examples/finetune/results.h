#pragma once

#include <reel/nn/lora.h>

#include <map>
#include <string>
#include <vector>

#include "../common/files.h"

namespace llama {

/// The folder of --save. Its model/ is for `transformers`, and its adapter/ for `peft`.
class Results {
 public:
  /// Reads what goes with the weights from the base model's folder now, so that a bad file there
  /// does not cost the run.
  Results(std::string folder, const std::string& base);

  void plan_adapter(const std::string& base, const std::vector<std::string>& targets,
                    const reel::nn::LoraOptions& lora);

  /// Makes its subfolders, and returns each file that `save` would write or remove.
  std::vector<FlaggedPath> prepare() const;

  /// The model is f32, and `adapter` is empty unless one was planned. A failure leaves earlier
  /// results whole.
  void save(const reel::nn::Module& model, const reel::nn::StateDict& adapter) const;

 private:
  std::string folder_;
  std::map<std::string, std::string> texts_;  // By their paths in the folder.
  std::vector<std::string> absent_;           // What an earlier model may have had, and this lacks.
};

}  // namespace llama
