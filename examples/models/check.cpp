// Compares one of the models with what tools/golden/hub_models.py recorded from `transformers`.

#include <fmt/format.h>

#include "../common/device_flag.h"
#include "t5.h"
#include "vit.h"
#include "wav2vec2.h"
#include "whisper.h"

namespace {

using namespace models;

constexpr double kOutputTolerance = 1e-4, kGradientTolerance = 1e-3;

double largest_of(const Variable& x) { return max(abs(x)).item(); }

class Comparison {
 public:
  Comparison(const std::string& weights, const std::string& recorded, Device device)
      : weights_(io::load_safetensors(weights)),
        recorded_(io::load_safetensors(recorded)),
        device_(device) {}

  bool of(const std::string& name) {
    if (name == "vit") {
      vit::Model model;
      const Variable logits = loaded(model)(given("images"));
      return agrees(model, logits, cross_entropy(logits, given("labels")));
    }
    if (name == "whisper") {
      whisper::Model model;
      const Variable logits = loaded(model)(given("mels"), given("ids"));
      return agrees(model, logits, next_token_loss(logits));
    }
    if (name == "t5") {
      // The published file has this table, which T5 does not use.
      weights_.erase("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight");
      t5::Model model;
      const Variable logits = loaded(model)(given("source"), given("ids"));
      return agrees(model, logits, next_token_loss(logits));
    }
    if (name != "wav2vec2") throw Error("there is no model '" + name + "'");
    wav2vec2::Model model;
    const Variable logits = loaded(model)(given("sound"));
    return agrees(model, logits, wav2vec2::Model::loss(logits, given("labels")));
  }

 private:
  const Tensor& given(const std::string& name) const { return recorded_.at(name); }

  template <class Model>
  Model& loaded(Model& model) const {
    model.load_state_dict(weights_);
    model.to(device_);
    return model;
  }

  Variable next_token_loss(const Variable& logits) const {
    return cross_entropy(flatten(logits, 0, 1), given("labels").reshape({-1}));
  }

  // As a share of the largest element there, or of `least`.
  double distance(const Variable& ours, const std::string& name, double least = 0) const {
    const Tensor& theirs = given(name);
    if (ours.shape() != theirs.shape()) return INFINITY;
    return largest_of(to(ours, Device::cpu()) - theirs) / std::max(largest_of(theirs), least);
  }

  bool agrees(const nn::Module& model, const Variable& logits, const Variable& loss) const {
    const double of_logits = distance(logits, "logits");
    const double of_loss = distance(loss, "loss");
    fmt::print("  logits: {:.1e} apart, and the loss {:.1e} (allowed: {})\n", of_logits, of_loss,
               kOutputTolerance);
    loss.backward();
    // A key's bias has no effect on attention, so its gradient is only rounding on both sides.
    std::vector<nn::NamedParameter> trained = model.named_parameters();
    std::erase_if(trained, [&](const auto& each) { return !recorded_.contains(each.name); });
    double largest = 0;
    for (const auto& [name, value] : trained) largest = std::max(largest, largest_of(given(name)));
    double worst = 0;
    std::string worst_name;
    for (const auto& [name, value] : trained) {
      const bool is_of_keys = name.ends_with("key.bias") || name.ends_with("k_proj.bias");
      const double apart = distance(value.grad(), name, is_of_keys ? largest : 0);
      if (apart <= worst || std::isnan(worst)) continue;
      worst = apart;
      worst_name = name;
    }
    fmt::print("  {} gradients: at most {:.1e} apart, in {} (allowed: {})\n", trained.size(), worst,
               worst_name, kGradientTolerance);
    return of_logits <= kOutputTolerance && of_loss <= kOutputTolerance &&
           worst <= kGradientTolerance && std::ssize(trained) == given("trained").item<int64_t>();
  }

  nn::StateDict weights_, recorded_;
  Device device_;
};

}  // namespace

int main(int argc, char** argv) {
  return with_device(argc, argv, [&](Device device) {
    if (argc != 4) throw Error("give the model's name, its weights and the recorded file");
    return Comparison(argv[2], argv[3], device).of(argv[1]) ? 0 : 1;
  });
}
