// Fine-tunes a Llama-like model on a text, by LoRA or in full, and has it write some more.
//
// The text is split as tokenizer.json says. For SmolLM2, the AutoTokenizer of `transformers` 5.27
// leaves out that file's step for digits, so its ids differ where several spaces precede a digit.
//
// The saved model is always f32, because rounding it to bf16 would undo part of a short run's small
// changes. Python opens the results so:
//
//   merged = AutoModelForCausalLM.from_pretrained("finetuned/model")
//   base = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
//   adapted = PeftModel.from_pretrained(base, "finetuned/adapter")

#include <fmt/format.h>
#include <reel/data/tokenizer.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "../common/command_line.h"
#include "../common/files.h"
#include "../common/fnv.h"
#include "../common/loss_curve.h"
#include "../common/loss_sum.h"
#include "../common/ranks.h"
#include "../common/text_model.h"
#include "model.h"
#include "results.h"

namespace {

using namespace llama;
using Tokens = std::vector<int64_t>;

struct Flags {
  bool uses_lora() const { return method == "lora"; }
  DType activations() const { return precision == "bf16" ? DType::bf16 : DType::f32; }
  DType weights() const { return uses_lora() ? activations() : DType::f32; }

  std::string model, text, method = "lora", precision = "f32", prompt;
  std::string save = "finetuned", csv, svg, checkpoint;
  int64_t rank = 8, steps = 50, batch = 4, length = 128, save_every = 20, generate = 60;
  double lr = 5e-4, temperature = 0.8;
  uint64_t seed = 0;
  bool may_replace = false;
};

void check_flags(const Flags& flags, const Config& config, io::Shard shard) {
  if (flags.length > config.positions) {
    throw Error(
        fmt::format("--length is {}; this model takes at most {}", flags.length, config.positions));
  }
  if (flags.batch % shard.count != 0) {
    throw Error(fmt::format("--batch is {}; it must be a multiple of the {} ranks", flags.batch,
                            shard.count));
  }
}

Results prepare_outputs(const Flags& flags) {
  if (flags.save.empty()) throw Error("--save is empty; it must name a folder");
  if (!flags.may_replace && std::filesystem::exists(flags.save + "/model/config.json")) {
    throw Error(fmt::format(
        "'{0}' holds an earlier result; give --save another folder, or --save {0} to replace it",
        flags.save));
  }
  Results results(flags.save, flags.model);
  if (flags.uses_lora())
    results.plan_adapter(flags.model, adapted_layers(), lora_of_rank(flags.rank));
  std::vector<FlaggedPath> outputs = results.prepare();
  outputs.insert(outputs.end(),
                 {{"--checkpoint", flags.checkpoint}, {"--csv", flags.csv}, {"--svg", flags.svg}});
  std::vector<FlaggedPath> inputs{{"--text", flags.text}};
  for (const auto& file : std::filesystem::directory_iterator(flags.model))
    inputs.push_back({"--model", file.path()});
  require_writable(outputs, inputs);
  return results;
}

// What a checkpoint's place in the text depends on.
std::string describe_batches(const Tokens& tokens, const Flags& flags) {
  uint64_t hash = kFnvStart;
  for (const int64_t id : tokens) hash = fnv_mixed(hash, static_cast<uint64_t>(id));
  return fmt::format("--batch {} --length {} --seed {} and a text of {} tokens (hash {:016x})",
                     flags.batch, flags.length, flags.seed, tokens.size(), hash);
}

// The rate rises over a tenth of the steps, and then falls along a cosine.
optim::Optimizer optimizer_for(const Model& model, const Flags& flags, Ranks& ranks) {
  const int64_t warm_up = flags.steps / 10;
  const optim::LinearWarmup rate{warm_up, optim::CosineAnnealing{flags.lr, flags.steps - warm_up},
                                 flags.lr / static_cast<double>(warm_up + 1)};
  const Ranks::Group group{flags.uses_lora() ? nn::lora_parameters(model) : model.parameters(),
                           optim::Adam{},
                           {.lr = rate, .clip = optim::ClipByGlobalNorm{1}}};
  return ranks.optimizer(model, {group})
      .value();  // NOLINT(*-optional-access): no rank only serves.
}

LossCurve train(Model& model, io::DataLoader& loader, const std::string& batches,
                const Flags& flags, Ranks& ranks) {
  const Autocast precision(flags.activations());
  model.train();
  optim::Optimizer optimizer = optimizer_for(model, flags, ranks);
  LossCurve curve{loader.size()};
  std::string saved_batches = batches;
  io::Checkpoint checkpoint;
  checkpoint.add_trainable("model", model).add("optimizer", optimizer).add("loader", loader);
  checkpoint.add("batches", saved_batches).add("losses", curve.losses).add("ranks", ranks);
  if (ranks.sum(ranks.shard().rank == 0 && std::filesystem::exists(flags.checkpoint) ? 1 : 0) > 0) {
    checkpoint.load(flags.checkpoint);
    if (saved_batches != batches) {
      throw Error(fmt::format("'{}' is from a run with {}; this one has {}", flags.checkpoint,
                              saved_batches, batches));
    }
    fmt::print("resuming after step {} of {}\n", optimizer.applied_steps(), flags.steps);
  }

  const auto step = [&](const io::Batch& batch) {
    const Variable loss = model.loss(batch);
    optimizer.minimize(loss);
    curve.unread.push_back(loss.detach());
    const int64_t done = optimizer.applied_steps();
    if (done % flags.save_every == 0 || done == flags.steps) {
      ranks.take_mean(curve.read());
      if (!flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
    }
    return loss.detach();
  };
  train_for(flags.steps, loader, step, {}, optimizer.applied_steps());
  return curve;
}

void report_loss(const char* when, Model& model, const std::vector<io::Batch>& held_out,
                 const Ranks& ranks) {
  if (held_out.empty()) return;
  const NoGrad no_grad;
  const Autocast precision(model.lm_head.weight().dtype());  // So even bf16 gives an f32 loss.
  model.eval();
  LossSum mean;
  for (const io::Batch& batch : held_out)
    mean.add(model.loss(batch), 1.0 / static_cast<double>(held_out.size()));
  fmt::print("held-out loss {}: {:.4f}\n", when, ranks.sum(mean.read()) / ranks.shard().count);
  std::fflush(stdout);
}

void fine_tune(Model& model, const Tokens& tokens, const Flags& flags, Ranks& ranks) {
  check_flags(flags, model.decoder.config, ranks.shard());
  fmt::print("{} tokens; threads: {}\n", tokens.size(), num_threads());
  auto [loader, held_out] = split_windows_of(Tensor::from(tokens, {std::ssize(tokens)}),
                                             flags.length, flags.batch, flags.seed, ranks.shard());
  if (held_out.empty()) {
    fmt::print("no batch is held out: that needs {} tokens, or a smaller --batch or --length\n",
               10 * flags.batch * flags.length + 1);
  }
  std::optional<Results> results;
  if (ranks.shard().rank == 0) results = prepare_outputs(flags);
  report_loss("before", model, held_out, ranks);

  if (flags.uses_lora()) nn::add_lora(model, adapted_layers(), lora_of_rank(flags.rank));
  const LossCurve curve = train(model, loader, describe_batches(tokens, flags), flags, ranks);
  nn::StateDict adapter;
  if (flags.uses_lora()) {
    adapter = nn::lora_state_dict(model);
    if (flags.weights() != DType::f32) {
      // bf16 would round away much of what was learnt, in this run and in the one before.
      model.to(DType::f32);
      io::load_weights(model, flags.model, {.strict = false});
    }
    nn::merge_lora(model);
  }

  if (results) {
    results->save(model, adapter);
    fmt::print("saved in {}\n", flags.save);
    if (!flags.csv.empty()) write_file(flags.csv, curve.csv());
    write_file(flags.svg, curve.svg());
  }
  report_loss("after", model, held_out, ranks);
}

void generate(Model& model, const data::Tokenizer& tokenizer, Tokens unseen, const Flags& flags) {
  const NoGrad no_grad;
  model.eval();
  const Config& config = model.decoder.config;
  const int64_t room = std::min(flags.generate, config.positions - std::ssize(unseen));
  std::vector<nn::KeyValueCache> caches(static_cast<size_t>(config.layers));
  fmt::print("{}", tokenizer.decode(unseen));
  for (int64_t i = 0; i < room; ++i) {
    // A model may have spare rows, which stand for no token.
    const Variable logits = slice(model.next_logits(unseen, caches), 0, 0, tokenizer.size());
    unseen = {draw_token(logits, flags.temperature)};
    if (std::ranges::count(config.end_tokens, unseen[0]) > 0) break;
    fmt::print("{}", tokenizer.decode(unseen));
    std::fflush(stdout);
  }
  fmt::print("\n");
}

void run(const Flags& flags, Ranks& ranks, Device device) {
  if (flags.text.empty() && flags.prompt.empty())
    throw Error("give --text to learn from, --prompt to go on from, or both");
  if (!std::filesystem::exists(flags.model + "/config.json")) {
    throw Error(
        fmt::format("there is no '{}/config.json'; --model is a model's folder on this machine, "
                    "such as finetuned/model",
                    flags.model));
  }
  const Config config = read_config(flags.model);
  const data::Tokenizer tokenizer(flags.model);
  if (tokenizer.size() > config.vocabulary) {
    throw Error(fmt::format("in '{}', tokenizer.json has {} tokens, but vocab_size is only {}",
                            flags.model, tokenizer.size(), config.vocabulary));
  }
  Tokens prompt = tokenizer.encode(flags.prompt);
  if (std::ssize(prompt) >= config.positions) {
    throw Error(fmt::format("--prompt has {} tokens; this model takes fewer than {}", prompt.size(),
                            config.positions));
  }
  const Tokens tokens = flags.text.empty() ? Tokens() : tokenizer.encode(read_lines(flags.text));
  if (flags.prompt.empty())
    prompt.assign(tokens.begin(), tokens.begin() + std::min<int64_t>(8, std::ssize(tokens)));

  Model model = load_model(flags.model, config, flags.weights(), device);
  seed(flags.seed);
  if (!flags.text.empty()) fine_tune(model, tokens, flags, ranks);
  if (flags.generate > 0 && ranks.shard().rank == 0) generate(model, tokenizer, prompt, flags);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("finetune",
                   "Fine-tunes a Llama-like model on a text, if given one, and has it write more.");
  line.add_text("--model", flags.model, "DIR",
                "Folder of the model; without it, ./dev downloads SmolLM2-135M-Instruct");
  line.make_required("--model");
  line.add_text("--text", flags.text, "FILE", "UTF-8 text to learn from, gzipped or not");
  line.add_choice("--method", flags.method, {"lora", "full"},
                  "Train small adapters, or every weight");
  line.add("--lora-rank", flags.rank, "Width of each adapter", 1, 4096);
  line.add("--steps", flags.steps, "Batches to learn from", 1, INT32_MAX);
  line.add("--batch", flags.batch, "Windows in a batch, of all ranks together", 1, 65536);
  line.add("--length", flags.length, "Tokens in a window", 1, 1 << 20);
  line.add_positive("--lr", flags.lr,
                    "Highest learning rate; with --method full, the default is a tenth of this");
  line.add_choice("--precision", flags.precision, {"f32", "bf16"},
                  "Of products, activations and frozen weights; what trains stays f32");
  line.add_text("--save", flags.save, "DIR",
                "Folder for model/, which transformers opens, and adapter/, which peft opens");
  line.add_text("--csv", flags.csv, "FILE", "Write each step's loss to this file");
  line.add_text("--svg", flags.svg, "FILE",
                "Draw the loss curve in this file, not in loss.svg of --save");
  line.add_checkpoint(flags.checkpoint, flags.save_every, "the run");
  for (const char* flag :
       {"--method", "--lora-rank", "--steps", "--save", "--csv", "--svg", "--checkpoint"})
    line.make_need(flag, "--text");
  line.add_text("--prompt", flags.prompt, "TEXT",
                "What it is to go on from, in place of the text's start");
  line.add("--generate", flags.generate, "Most tokens to write", 0, INT32_MAX);
  line.add_positive("--temperature", flags.temperature, "Higher is more adventurous");
  line.add("--seed", flags.seed, "Seed of the adapters, the order and the writing", 0, UINT64_MAX);
  Ranks ranks(line, {"data", "sharded"});
  return line.run(argc, argv, [&](Device device) {
    if (!flags.uses_lora() && line.was_given("--lora-rank"))
      throw Error("--lora-rank needs --method lora");
    if (!flags.uses_lora() && !line.was_given("--lr")) flags.lr /= 10;
    if (flags.svg.empty()) flags.svg = flags.save + "/loss.svg";
    flags.may_replace = line.was_given("--save");
    run(flags, ranks, ranks.start(argv, device));
  });
}
