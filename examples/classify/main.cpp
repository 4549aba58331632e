// Tunes a pretrained ResNet on a folder of classes, with Adam, a warm-up and a cosine decay.
// Transparent images are put on white.

#include <fmt/format.h>
#include <reel/io/item_loader.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "../common/command_line.h"
#include "../common/files.h"
#include "../common/loss_curve.h"
#include "../common/progress_bar.h"
#include "../common/ranks.h"
#include "confusion.h"
#include "model_folder.h"
#include "photos.h"

namespace {

using namespace reel;

struct Flags {
  std::string images, model, precision = "f32";
  int epochs = 5, held_out = 20;
  int64_t batch = 16, size = 224;
  double lr = 1e-4;
  uint64_t seed = 0;
  std::string confusion = "confusion.svg", save, csv, svg, checkpoint;
  int64_t save_every = 100;
};

// Loading an image takes a small part of the time that learning from it does, except on a GPU.
int workers_for(Device device) { return std::max(1, num_threads() / (device.is_cpu() ? 4 : 1)); }

struct Scores {
  std::string text() const { return fmt::format("loss {:.4f}  accuracy {:.4f}", loss, accuracy); }

  double loss = 0, accuracy = 0;
  std::vector<double> confusion = {};  // [true class, predicted class]
};

Scores evaluate(ResNet& model, const Photos& photos, const Flags& flags, const Ranks& ranks) {
  const NoGrad no_grad;
  const io::Shard shard = ranks.shard();
  PhotoSet own{{}, flags.size, false};
  for (size_t i = shard.rank; i < photos.held_out.size(); i += shard.count)
    own.samples.push_back(photos.held_out[i]);

  const size_t classes = photos.classes.size();
  Scores scores{.confusion = std::vector<double>(classes * classes)};
  if (own.size() > 0) {
    ProgressBar bar("held out", own.size(), 0, "images");
    for (const io::ItemBatch& batch : io::ItemLoader(own, {.batch_size = flags.batch,
                                                           .shuffle = false,
                                                           .workers = workers_for(model.device()),
                                                           .device = model.device()})) {
      const Variable logits = model(batch["image"]);
      const Variable loss = cross_entropy(logits, batch["label"]);
      scores.loss += loss.item() * static_cast<double>(batch.size());
      const std::vector<size_t> guesses = argmax(logits, 1).to_vector<size_t>();
      for (size_t i = 0; i < guesses.size(); ++i)
        ++scores.confusion[own.samples[batch.indices()[i]].label * classes + guesses[i]];
      bar.advance(batch.size(), loss);
    }
  }

  ranks.take_mean(scores.confusion);
  for (double& count : scores.confusion) count = std::round(count * shard.count);
  for (size_t i = 0; i < classes; ++i) scores.accuracy += scores.confusion[i * classes + i];
  scores.accuracy /= static_cast<double>(photos.held_out.size());
  scores.loss = ranks.sum(scores.loss) / static_cast<double>(photos.held_out.size());
  return scores;
}

// The new head has everything to learn, and the rest little.
std::vector<Ranks::Group> parameter_groups(const ResNet& model, double lr, int64_t steps) {
  const auto group = [&](double peak) {
    const optim::CosineAnnealing decay{.lr = peak, .total_steps = steps - steps / 10};
    return Ranks::Group{
        {}, optim::Adam{}, {.lr = optim::LinearWarmup{steps / 10, decay, peak / 10}}};
  };
  std::vector<Ranks::Group> groups{group(lr), group(100 * lr)};
  for (const auto& [name, param] : model.named_parameters())
    groups[name.starts_with("fc.") ? 1 : 0].parameters.push_back(param);
  return groups;
}

void check_outputs(const Flags& flags) {
  std::vector<FlaggedPath> outputs{{"--checkpoint", flags.checkpoint},
                                   {"--confusion", flags.confusion},
                                   {"--csv", flags.csv},
                                   {"--svg", flags.svg}};
  std::vector<FlaggedPath> inputs{{"--model", flags.model}};
  if (!flags.save.empty()) std::filesystem::create_directories(flags.save);
  for (const char* name : {"/model.safetensors", "/config.json"}) {
    inputs.push_back({"--model", flags.model + name});
    if (!flags.save.empty()) outputs.push_back({"--save", flags.save + name});
  }
  require_writable(outputs, inputs);
}

void describe(const Photos& photos, Device device) {
  fmt::print("{} classes; {} training and {} held-out images; threads: {} ({})\n",
             photos.classes.size(), photos.training.size(), photos.held_out.size(), num_threads(),
             to_string(instruction_set()));
  if (!photos.skipped.empty()) {
    fmt::print("files passed over, as no JPEG or PNG in a class: {}, such as '{}'\n",
               photos.skipped.size(), photos.skipped[0]);
  }
  if (!device.is_cpu()) fmt::print("{}: {}\n", to_string(device), cuda::name(device));
  std::fflush(stdout);
}

void classify(const Flags& flags, Ranks& ranks, Device device) {
  const io::Shard shard = ranks.shard();
  const bool writes = shard.rank == 0;
  const ResNetShape shape = read_shape(flags.model);
  const Photos photos = survey(flags.images, flags.held_out, num_threads());
  const std::string config = timm_config(shape, photos.classes, flags.size);
  if (writes) check_outputs(flags);
  describe(photos, device);

  ResNet model = load_resnet(flags.model, photos.classes);
  model.to(device);
  model.to(MemoryFormat::channels_last);
  // The batch norms keep their statistics: those of a few small batches would be worse. So the
  // result also does not depend on how ranks share a batch.
  model.eval();
  const Autocast precision(flags.precision == "bf16" ? DType::bf16 : DType::f32);

  if (flags.batch % shard.count != 0) {
    throw Error(fmt::format("--batch is {}; it must be a multiple of the {} ranks", flags.batch,
                            shard.count));
  }
  io::ItemLoader loader(PhotoSet{photos.training, flags.size, true},
                        {.batch_size = flags.batch,
                         .seed = flags.seed,
                         .workers = workers_for(device),
                         .shard = shard,
                         .device = device});
  const int64_t steps = flags.epochs * loader.size();
  optim::Optimizer optimizer =
      ranks.optimizer(model, parameter_groups(model, flags.lr, steps)).value();

  LossCurve curve{loader.size()};
  const std::string this_run =
      fmt::format("images {:016x}, --size {}, --batch {}, --epochs {}, --lr {}, --seed {}",
                  photos.digest, flags.size, flags.batch, flags.epochs, flags.lr, flags.seed);
  std::string saved_run = this_run;
  std::string before;
  io::Checkpoint checkpoint;
  checkpoint.add("model", model).add("optimizer", optimizer).add("loader", loader);
  checkpoint.add("losses", curve.losses).add("ranks", ranks);
  checkpoint.add("run", saved_run).add("before", before);
  const auto save = [&] {
    ranks.take_mean(curve.read());
    if (!flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
  };
  if (ranks.sum(writes && std::filesystem::exists(flags.checkpoint) ? 1 : 0) > 0) {
    checkpoint.load(flags.checkpoint);
    if (saved_run != this_run) {
      throw Error(fmt::format("'{}' is of a run with {}, but this one has {}", flags.checkpoint,
                              saved_run, this_run));
    }
    fmt::print("resuming after step {} of {}\n", optimizer.applied_steps(), steps);
  } else {
    before = evaluate(model, photos, flags, ranks).text();
  }

  std::optional<Scores> scores;
  while (loader.epoch() < flags.epochs) {
    std::string summary = fmt::format("epoch {}/{}", loader.epoch() + 1, flags.epochs);
    {
      ProgressBar bar(summary, std::ssize(photos.training), loader.position(), "images");
      for (const io::ItemBatch& batch : loader) {
        const Variable loss = cross_entropy(model(batch["image"]), batch["label"]);
        optimizer.minimize(loss);
        curve.unread.push_back(loss.detach());
        bar.advance(batch.size() * shard.count, loss);
        if (optimizer.applied_steps() % flags.save_every == 0) save();
      }
      save();
      summary += fmt::format("  loss {:.4f}  {:.1f} images/s", curve.last_epochs_mean(),
                             bar.samples_per_second());
    }
    scores = evaluate(model, photos, flags, ranks);
    fmt::print("{}  held-out {}\n", summary, scores->text());
    std::fflush(stdout);
  }
  if (!scores) scores = evaluate(model, photos, flags, ranks);

  fmt::print("held-out before: {}\nheld-out after:  {}\n", before, scores->text());
  const nn::StateDict weights = model.state_dict();
  if (!writes) return;
  if (!flags.save.empty()) {
    write_together(flags.save, [&](const std::string& staging) {
      io::save_safetensors(staging + "/model.safetensors", weights, {{"format", "pt"}});
      write_file(staging + "/config.json", config);
    });
    fmt::print("the model is in {}\n", flags.save);
  }
  if (!flags.csv.empty()) write_file(flags.csv, curve.csv());
  if (!flags.svg.empty()) write_file(flags.svg, curve.svg());
  if (flags.confusion.empty()) return;
  write_file(flags.confusion, confusion_svg(photos.classes, scores->confusion));
  fmt::print("the confusion picture is in {}\n", flags.confusion);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("classify", "Tunes a pretrained ResNet on your own images.");
  line.add_text("--images", flags.images, "DIR", "A folder of JPEGs and PNGs for each class");
  line.make_required("--images");
  line.add_text("--model", flags.model, "DIR",
                "Folder with timm's resnet18 or resnet34; ./dev downloads the first");
  line.make_required("--model");
  line.add("--held-out", flags.held_out, "Percent of each class that is only for scoring", 1, 90);
  line.add("--size", flags.size, "Side of the square that the model sees, in pixels", 32, 4096);
  line.add("--epochs", flags.epochs, "Passes over the training images", 1, 1'000'000);
  line.add("--batch", flags.batch, "Images in a batch, of all ranks together", 1, 65536);
  line.add_positive("--lr", flags.lr, "Highest learning rate; the new head's is 100 times that");
  line.add_choice("--precision", flags.precision, {"f32", "bf16"},
                  "Of products and activations; weights stay f32");
  line.add("--seed", flags.seed, "Seed of the order, the crops and the flips", 0, UINT64_MAX);
  line.add_text("--save", flags.save, "DIR", "Write the tuned model to this folder, for timm");
  line.add_text("--confusion", flags.confusion, "FILE",
                "Draw which held-out classes are taken for which in this SVG file");
  line.add_text("--csv", flags.csv, "FILE", "Write each step's loss to this file");
  line.add_text("--svg", flags.svg, "FILE", "Draw the loss curve in this file");
  line.add_checkpoint(flags.checkpoint, flags.save_every, "each epoch");
  Ranks ranks(line, {"data", "sharded"});
  return line.run(argc, argv,
                  [&](Device device) { classify(flags, ranks, ranks.start(argv, device)); });
}
