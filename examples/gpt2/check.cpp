// Compares the example with what tools/golden/gpt2.py recorded from `transformers`.

#include <fmt/format.h>

#include "../common/device_flag.h"
#include "folder.h"

namespace {

using namespace gpt2;

bool agrees(const char* what, const Variable& ours, const Tensor& theirs, double tolerance) {
  if (ours.shape() != theirs.shape()) {
    fmt::print("{}: {} here, and {} in transformers\n", what, to_string(ours.shape()),
               to_string(theirs.shape()));
    return false;
  }
  const Variable wide = cast(to(ours, Device::cpu()), DType::f64);
  const double apart = max(abs(wide - cast(theirs, DType::f64))).item();
  fmt::print("{}: {} of them, at most {:.1e} apart (allowed: {})\n", what, theirs.numel(), apart,
             tolerance);
  return apart <= tolerance;
}

bool check(const std::string& folder, const std::string& recorded, const std::string& saved,
           Device device) {
  const nn::StateDict expected = io::load_safetensors(recorded);
  const std::vector<uint8_t> text = expected.at("text").to_vector<uint8_t>();
  const data::Tokenizer tokenizer = load_tokenizer(folder);
  const std::vector<int64_t> ids = tokenizer.encode(std::string(text.begin(), text.end()));
  bool is_right = agrees("token ids", Tensor::from(ids, {std::ssize(ids)}), expected.at("ids"), 0);
  const std::string spelled = tokenizer.decode(ids);
  const std::vector<uint8_t> decoded(spelled.begin(), spelled.end());
  is_right &=
      agrees("decoded bytes", Tensor::from(decoded, {std::ssize(decoded)}), expected.at("text"), 0);

  Model model = load_model(folder);
  model.to(device);
  model.eval();
  const std::vector<Variable> batches = unbind(expected.at("batches"));
  const auto batch_of = [](const Variable& windows) {
    return io::Batch{windows.value().slice(1, 0, -1), windows.value().slice(1, 1, INT64_MAX)};
  };
  is_right &= agrees("logits", model.logits(model(batch_of(batches[0]).inputs)),
                     expected.at("logits"), 1e-3);
  optim::Optimizer optimizer = optimizer_for(model, expected.at("lr").item(), std::ssize(batches));
  std::vector<Variable> losses;
  losses.reserve(batches.size());
  for (const Variable& windows : batches)
    losses.push_back(train_on(batch_of(windows), model, optimizer));
  is_right &= agrees("losses", stack(losses), expected.at("losses"), 1e-3);
  prepare_folder(saved);
  save_model(model, folder, saved);
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  return with_device(argc, argv, [&](Device device) {
    if (argc != 4)
      throw Error("give the model's folder, the recorded file, and a folder to save in");
    return check(argv[1], argv[2], argv[3], device) ? 0 : 1;
  });
}
