// Fine-tunes GPT-2 on a text, and has it write some more.

#include <fmt/format.h>

#include <algorithm>

#include "../common/command_line.h"
#include "../common/files.h"
#include "../common/text_model.h"
#include "folder.h"

namespace {

using namespace gpt2;
using data::Tokenizer;

struct Flags {
  std::string model, text, save, prompt, precision = "f32";
  int64_t steps = 50, batch = 4, length = 64, generate = 40;
  double lr = 1e-4, temperature = 0.8;
  uint64_t seed = 0;
};

Tensor as_tensor(const std::vector<int64_t>& ids) { return Tensor::from(ids, {std::ssize(ids)}); }

void fine_tune(Model& model, const Tokenizer& tokenizer, const Flags& flags) {
  if (flags.length > model.config.positions) {
    throw Error(fmt::format("--length is {}; this model takes at most {}", flags.length,
                            model.config.positions));
  }
  const Tensor tokens = as_tensor(tokenizer.encode(read_lines(flags.text)));
  fmt::print("{} tokens; threads: {}\n", tokens.numel(), num_threads());
  io::DataLoader loader = windows_of(tokens, flags.length, flags.batch, flags.seed);
  if (!flags.save.empty()) prepare_folder(flags.save);
  optim::Optimizer optimizer = optimizer_for(model, flags.lr, flags.steps);
  train_for(flags.steps, loader,
            [&](const io::Batch& batch) { return train_on(batch, model, optimizer); });
  if (!flags.save.empty()) save_model(model, flags.model, flags.save);
}

void generate(Model& model, const Tokenizer& tokenizer, std::vector<int64_t> ids,
              const Flags& flags) {
  const NoGrad no_grad;
  model.eval();
  const int64_t end_of_text = tokenizer.id_of(kEndOfText);
  if (ids.empty()) ids.push_back(end_of_text);
  fmt::print("{}", flags.prompt);
  for (int64_t i = 0; i < flags.generate; ++i) {
    const Tensor context =
        as_tensor(ids).slice(0, -model.config.positions, INT64_MAX).reshape({1, -1});
    const Tensor logits = model.logits(flatten(select(model(context), 1, -1))).value();
    // A model may have spare rows past the last token.
    ids.push_back(draw_token(logits.slice(-1, 0, tokenizer.size()), flags.temperature));
    if (ids.back() == end_of_text) break;
    fmt::print("{}", tokenizer.decode({ids.back()}));
    std::fflush(stdout);
  }
  fmt::print("\n");
}

void run(const Flags& flags, Device device) {
  const Tokenizer tokenizer = load_tokenizer(flags.model);
  const std::vector<int64_t> prompt = tokenizer.encode(flags.prompt);
  Model model = load_model(flags.model);
  model.to(device);
  seed(flags.seed);
  const Autocast precision(flags.precision == "bf16" ? DType::bf16 : DType::f32);
  if (!flags.text.empty()) fine_tune(model, tokenizer, flags);
  generate(model, tokenizer, prompt, flags);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("gpt2", "Fine-tunes GPT-2 on a text, if given one, and has it write some more.");
  line.add_text("--model", flags.model, "DIR",
                "Folder of the model; without it, ./dev downloads distilgpt2");
  line.make_required("--model");
  line.add_text("--text", flags.text, "FILE", "UTF-8 text to learn from, gzipped or not");
  line.add("--steps", flags.steps, "Batches to learn from", 1, INT32_MAX);
  line.add("--batch", flags.batch, "Windows in a batch", 1, 65536);
  line.add("--length", flags.length, "Tokens in a window", 1, 1 << 20);
  line.add_positive("--lr", flags.lr, "Highest learning rate");
  line.add_choice("--precision", flags.precision, {"f32", "bf16"},
                  "Of products and activations; weights stay f32");
  line.add_text("--save", flags.save, "DIR",
                "Save the model in this folder, for transformers or for --model");
  line.make_need("--save", "--text");
  line.add_text("--prompt", flags.prompt, "TEXT", "What it is to go on from");
  line.add("--generate", flags.generate, "Most tokens to write", 0, INT32_MAX);
  line.add_positive("--temperature", flags.temperature, "Higher is more adventurous");
  line.add("--seed", flags.seed, "Seed of the order, the dropout and the writing", 0, UINT64_MAX);
  return line.run(argc, argv, [&](Device device) { run(flags, device); });
}
