// An LSTM that learns to go on with a text, one byte at a time.

#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <array>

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
  std::string optimizer = "adam", save;
  int64_t steps = 2000, hidden = 256, generate = 400;
  double lr = 0;  // That of the recipe.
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

template <class UpdateRule>
optim::Optimizer plain(Model& model, const optim::Options& options) {
  return {model.parameters(), UpdateRule{}, options};
}

optim::Optimizer adam_in_bf16(Model& model, const optim::Options& options) {
  model.to(DType::bf16);
  optim::Options without_master = options;
  without_master.rounding = optim::StochasticRounding{0};
  return plain<optim::Adam>(model, without_master);
}

optim::Optimizer muon(Model& model, const optim::Options& options) {
  return optim::muon_with_adamw(model.parameters(), options);
}

// A choice of --optimizer.
struct Recipe {
  const char* name;
  optim::Optimizer (*make)(Model&, const optim::Options&);
  double lr;
  bool anneals = true;
};

// Each rate did best in runs of 300 steps, among 0.003, 0.01, 0.03, 0.1 and so on. The lean
// forms of Adam have its rate.
constexpr std::array kRecipes{
    Recipe{"adam", plain<optim::Adam>, 0.01},
    Recipe{"adamw", plain<optim::AdamW>, 0.01},
    Recipe{"adam8bit", plain<optim::Adam8bit>, 0.01},
    Recipe{"adam-bf16", adam_in_bf16, 0.01},
    Recipe{"muon", muon, 0.03},
    Recipe{"soap", plain<optim::SOAP>, 0.03},
    Recipe{"adafactor", plain<optim::Adafactor>, 0.3},
    Recipe{"schedule-free", plain<optim::ScheduleFreeAdamW>, 0.03, /*anneals=*/false},
    Recipe{"momentum", plain<optim::Momentum>, 3},
};

optim::Optimizer optimizer_for(Model& model, const Flags& flags) {
  const Recipe& recipe = *std::ranges::find(kRecipes, flags.optimizer, &Recipe::name);
  const double lr = flags.lr > 0 ? flags.lr : recipe.lr;
  fmt::print("optimizer {}  lr {}\n", recipe.name, lr);
  optim::Options options{.lr = lr, .clip = optim::ClipByGlobalNorm{1}};
  if (recipe.anneals) options.lr = optim::CosineAnnealing{lr, flags.steps};
  return recipe.make(model, options);
}

Variable loss_on(const io::Batch& batch, Model& model) {
  LstmState state;
  // A loss in bf16 would have only two digits.
  const Variable logits = cast(model(batch.inputs, state), DType::f32);
  return cross_entropy(flatten(logits, 0, 1), batch.targets.reshape({-1}));
}

std::string held_out_figure(const std::vector<io::Batch>& batches, Model& model) {
  if (batches.empty()) return "";
  const NoGrad no_grad;
  double total = 0;
  for (const io::Batch& batch : batches) total += loss_on(batch, model).item();
  return fmt::format("  held out {:.4f}", total / static_cast<double>(batches.size()));
}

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
  require_writable({{"--save", flags.save}}, {{"--text", flags.text}});
  seed(flags.seed);
  SplitWindows windows = split_windows_of(bytes_of(read_lines(flags.text)), 64, 32, flags.seed);
  Model model(flags.hidden);
  model.to(device);
  fmt::print("{}\n", to_string(model));
  optim::Optimizer optimizer = optimizer_for(model, flags);
  const auto step = [&](const io::Batch& batch) {
    // Outside this scope, a schedule-free rule leaves the model with the weights to evaluate.
    const auto training = optimizer.training();
    const Variable loss = loss_on(batch, model);
    optimizer.minimize(loss);
    return loss.detach();
  };
  train_for(flags.steps, windows.training, step,
            [&] { return held_out_figure(windows.held_out, model); });
  if (!flags.save.empty())
    io::Checkpoint().add("model", model).add("optimizer", optimizer).save(flags.save);
  fmt::print("\n{}\n", generate(model, flags));
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("lstm", "Trains an LSTM on the bytes of a text, and has it write some more.");
  line.add_text("--text", flags.text, "FILE", "Text to learn from, gzipped or not");
  line.add("--steps", flags.steps, "Batches of 32 windows of 64 bytes", 1, INT32_MAX);
  line.add("--hidden", flags.hidden, "Size of the state", 1, 8192);
  std::vector<std::string> optimizers(kRecipes.size());
  std::ranges::transform(kRecipes, optimizers.begin(), &Recipe::name);
  line.add_choice("--optimizer", flags.optimizer, optimizers,
                  "adam-bf16 has bf16 weights, which are rounded stochastically");
  line.add_positive("--lr", flags.lr, "First learning rate; without it, the optimizer's own");
  line.add_text("--save", flags.save, "FILE", "Checkpoint of the model and the optimizer to write");
  line.add_text("--prompt", flags.prompt, "TEXT", "What it is to go on from");
  line.add("--generate", flags.generate, "Bytes to write", 0, INT32_MAX);
  line.add_positive("--temperature", flags.temperature, "Higher is more adventurous");
  line.add("--seed", flags.seed, "Seed of the weights, the order and the writing", 0, UINT64_MAX);
  return line.run(argc, argv, [&](Device device) { run(flags, device); });
}
