// An LSTM that learns to go on with a text, one byte at a time.

#include <fmt/format.h>
#include <reel/reel.h>

#include "common/command_line.h"
#include "common/files.h"
#include "common/text_model.h"

namespace {

using namespace reel;

constexpr int64_t kBytes = 256;
constexpr int64_t kWidth = 32;

struct Flags {
  std::string text = "/usr/share/dictd/gcide.dict.dz";
  std::string prompt = "The ";
  int64_t steps = 2000, hidden = 256, generate = 400;
  double temperature = 0.7;
  uint64_t seed = 0;
};

struct Model : nn::Module {
  explicit Model(int64_t hidden)
      : lstm(add_module("lstm", nn::LSTM(kWidth, hidden, {.batch_first = true}))),
        head(add_module("head", nn::Linear(hidden, kBytes))) {}

  // The logits of each next byte. It moves the state on.
  Variable operator()(const Tensor& bytes, LstmState& state) {
    const auto [output, last] = lstm(embed(bytes), state);
    state = last;
    return head(output);
  }

  nn::Embedding& embed = add_module("embed", nn::Embedding(kBytes, kWidth));
  nn::LSTM& lstm;
  nn::Linear& head;
};

Tensor bytes_of(const std::string& text) {
  return Tensor::from(std::vector<uint8_t>(text.begin(), text.end()), {std::ssize(text)});
}

std::string generate(Model& model, const Flags& flags) {
  const NoGrad no_grad;
  std::string text = flags.prompt;
  std::string unread = text.empty() ? "\n" : text;
  LstmState state;
  for (int64_t i = 0; i < flags.generate; ++i) {
    const Variable logits = select(model(bytes_of(unread), state), 0, -1);
    unread.assign(1, static_cast<char>(draw_token(logits, flags.temperature)));
    text += unread;
  }
  return text;
}

void run(const Flags& flags, Device device) {
  seed(flags.seed);
  io::DataLoader loader = windows_of(bytes_of(read_lines(flags.text)), 64, 32, flags.seed);
  Model model(flags.hidden);
  model.to(device);
  fmt::print("{}\n", to_string(model));
  optim::Optimizer optimizer(
      model.parameters(), optim::Adam{},
      {.lr = optim::CosineAnnealing{0.01, flags.steps}, .clip = optim::ClipByGlobalNorm{1}});
  train_for(flags.steps, loader, [&](const io::Batch& batch) {
    LstmState state;
    const Variable loss =
        cross_entropy(flatten(model(batch.inputs, state), 0, 1), batch.targets.reshape({-1}));
    optimizer.minimize(loss);
    return loss.detach();
  });
  fmt::print("\n{}\n", generate(model, flags));
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("lstm", "Trains an LSTM on the bytes of a text, and has it write some more.");
  line.add_text("--text", flags.text, "FILE", "Text to learn from, gzipped or not");
  line.add("--steps", flags.steps, "Batches of 32 windows of 64 bytes", 1, INT32_MAX);
  line.add("--hidden", flags.hidden, "Size of the state", 1, 8192);
  line.add_text("--prompt", flags.prompt, "TEXT", "What it is to go on from");
  line.add("--generate", flags.generate, "Bytes to write", 0, INT32_MAX);
  line.add_positive("--temperature", flags.temperature, "Higher is more adventurous");
  line.add("--seed", flags.seed, "Seed of the weights, the order and the writing", 0, UINT64_MAX);
  return line.run(argc, argv, [&](Device device) { run(flags, device); });
}
