// Trains a small network on Fashion-MNIST, or on MNIST. The number of threads does not change the
// weights, and with the same flags a resumed run ends with those of an unbroken one.

#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <filesystem>

#include "../common/command_line.h"
#include "../common/files.h"
#include "../common/fnv.h"
#include "../common/loss_curve.h"
#include "../common/progress_bar.h"
#include "../common/ranks.h"

namespace {

using namespace reel;

constexpr int64_t kClasses = 10;

struct Flags {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string model = "mlp", precision = "f32", optimizer = "adam";
  int epochs = 5;
  uint64_t seed = 0;
  std::string csv, svg, checkpoint;
  int64_t save_every = 500;
};

nn::Sequential make_model(const std::string& kind, int64_t height, int64_t width) {
  if (kind == "mlp") {
    return nn::Sequential(nn::Flatten(), nn::Linear(height * width, 256), relu,
                          nn::Linear(256, 128), relu, nn::Linear(128, kClasses));
  }
  return nn::Sequential(nn::Conv2d(1, 32, 3, {.padding = 1}), relu, nn::MaxPool2d(2),
                        nn::Conv2d(32, 64, 3, {.padding = 1}), relu, nn::MaxPool2d(2),
                        nn::Flatten(), nn::Linear(64 * (height / 4) * (width / 4), 128), relu,
                        nn::Linear(128, kClasses));
}

// [N, height, width] bytes as one channel of floats from 0 to 1.
Variable features(const Tensor& images) { return unsqueeze(images.to(DType::f32) / 255, 1); }

double accuracy(nn::Layer& model, const io::LabelledImages& data, const Ranks& ranks) {
  const NoGrad no_grad;
  const auto own = [&](const Tensor& all) {
    return all.slice(0, ranks.shard().rank, INT64_MAX, ranks.shard().count);
  };
  double correct = 0;
  for (const auto [images, labels] :
       io::DataLoader(own(data.images), own(data.labels), {.batch_size = 256, .shuffle = false})) {
    correct += sum(argmax(model(features(images)), 1) == labels.to(model.device())).item();
  }
  return ranks.sum(correct) / static_cast<double>(data.labels.numel());
}

// The same for two runs only if every bit of every weight is.
uint64_t fingerprint(const nn::Module& model) {
  uint64_t hash = kFnvStart;
  for (const Variable& weights : model.parameters()) {
    for (const float weight : weights.value().to_vector<float>()) {
      hash = fnv_mixed(hash, std::bit_cast<uint32_t>(weight));
    }
  }
  return hash;
}

void check_data(const io::LabelledImages& data, const char* part) {
  if (data.images.numel() == 0) throw Error(fmt::format("the {} set is empty", part));
  const std::vector<int64_t> labels = data.labels.to_vector<int64_t>();
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] >= 0 && labels[i] < kClasses) continue;
    throw Error(fmt::format("{} image {} has label {}; labels must be from 0 to {}", part, i,
                            labels[i], kClasses - 1));
  }
}

void check_outputs(const Flags& flags) {
  std::vector<FlaggedPath> inputs;
  std::error_code ignored;  // Reading the data reports that.
  for (const auto& file : std::filesystem::directory_iterator(flags.data, ignored)) {
    if (file.path().filename().string().find("-ubyte") != std::string::npos)
      inputs.push_back({"--data", file.path()});
  }
  require_writable({{"--checkpoint", flags.checkpoint}, {"--csv", flags.csv}, {"--svg", flags.svg}},
                   inputs);
}

void train(const Flags& flags, Ranks& ranks, Device device) {
  const io::Shard shard = ranks.shard();
  const bool writes = shard.rank == 0;
  if (writes) check_outputs(flags);
  seed(flags.seed);

  const io::Mnist data = io::read_mnist(flags.data);
  check_data(data.train, "training");
  check_data(data.test, "test");
  const Shape& shape = data.train.images.shape();
  fmt::print("{} training and {} test images; threads: {} ({})\n", shape[0],
             data.test.labels.numel(), num_threads(), to_string(instruction_set()));
  if (!device.is_cpu()) fmt::print("{}: {}\n", to_string(device), cuda::name(device));

  nn::Sequential model = make_model(flags.model, shape[1], shape[2]);
  model.to(device);
  const Autocast precision(flags.precision == "bf16" ? DType::bf16 : DType::f32);
  // A rank that only serves reads no batch, but its schedule is to be the same.
  io::DataLoader loader(data.train.images, data.train.labels,
                        {.batch_size = std::max(1, 64 / shard.count) * int64_t{shard.count},
                         .seed = flags.seed,
                         .shard = {shard.rank % shard.count, shard.count}});
  const bool is_adam = flags.optimizer == "adam" && !ranks.compress();
  const optim::CosineAnnealing schedule{.lr = is_adam ? 2e-3 : 0.02,
                                        .total_steps = flags.epochs * loader.size()};
  std::optional<optim::Optimizer> made = ranks.optimizer(
      model, is_adam ? Ranks::Rule(optim::Adam{}) : optim::Momentum{}, {.lr = schedule});
  if (!made) return;
  optim::Optimizer& optimizer = *made;

  LossCurve curve{loader.size()};
  io::Checkpoint checkpoint;
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  checkpoint.add("losses", curve.losses).add("ranks", ranks);
  const auto read_losses = [&] { ranks.take_mean(curve.read()); };
  const auto save = [&] {
    if (flags.checkpoint.empty()) return;
    read_losses();
    checkpoint.save(flags.checkpoint);
  };
  if (ranks.sum(writes && std::filesystem::exists(flags.checkpoint) ? 1 : 0) > 0) {
    checkpoint.load(flags.checkpoint);
    fmt::print("resuming after step {} of {}\n", optimizer.applied_steps(), schedule.total_steps);
  }

  while (loader.epoch() < flags.epochs) {
    std::string summary = fmt::format("epoch {}/{}", loader.epoch() + 1, flags.epochs);
    {
      ProgressBar bar(summary, shape[0], loader.position());
      const int64_t bytes = ranks.bytes_sent();
      const int64_t steps = optimizer.applied_steps();
      for (const auto [images, labels] : loader) {
        const Variable loss = cross_entropy(model(features(images)), labels);
        optimizer.minimize(loss);
        curve.unread.push_back(loss.detach());
        bar.advance(labels.numel() * shard.count, loss);
        if (optimizer.applied_steps() % flags.save_every == 0) save();
      }
      read_losses();
      summary += fmt::format("  loss {:.4f}  {:.0f} samples/s", curve.last_epochs_mean(),
                             bar.samples_per_second());
      if (ranks.are_several()) {
        summary += fmt::format(
            "  sent {} bytes/step",
            (ranks.bytes_sent() - bytes) / std::max<int64_t>(1, optimizer.applied_steps() - steps));
      }
    }
    save();
    fmt::print("{}  accuracy {:.4f}\n", summary, accuracy(model, data.test, ranks));
    std::fflush(stdout);
  }

  if (writes && !flags.csv.empty()) write_file(flags.csv, curve.csv());
  if (writes && !flags.svg.empty()) write_file(flags.svg, curve.svg());
  fmt::print("weights fingerprint: {:016x}\n", fingerprint(model));
  fmt::print("test accuracy: {:.4f}\n", accuracy(model, data.test, ranks));
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("train", "Trains a network on Fashion-MNIST.");
  line.add_text("--data", flags.data, "DIR", "Folder with the four IDX files, gzipped or not");
  line.add_choice("--model", flags.model, {"mlp", "cnn"},
                  "784-256-128-10, or two convolutions and 128-10");
  line.add_choice("--precision", flags.precision, {"f32", "bf16"},
                  "Of products and activations; weights stay f32");
  line.add_choice("--optimizer", flags.optimizer, {"adam", "momentum"},
                  "--parallel dgc is always momentum");
  line.add("--epochs", flags.epochs, "Passes over the training set", 1, 1'000'000);
  line.add("--seed", flags.seed, "Seed of the initial weights and of the order of samples", 0,
           UINT64_MAX);
  line.add_text("--csv", flags.csv, "FILE", "Write each step's loss to this file");
  line.add_text("--svg", flags.svg, "FILE", "Draw the loss curve in this file");
  line.add_checkpoint(flags.checkpoint, flags.save_every, "each epoch");
  Ranks ranks(line, {"data", "sharded", "servers", "dgc"});
  return line.run(argc, argv,
                  [&](Device device) { train(flags, ranks, ranks.start(argv, device)); });
}
