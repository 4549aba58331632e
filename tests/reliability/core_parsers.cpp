#include <zlib.h>

#include <filesystem>

#include <reel/io/internal/checkpoint_file.h>
#include <reel/reel.h>

#include "parsers.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<std::string>;

Files also_gzipped(const std::string& bytes) {
  const fs::path path = as_file("");
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return {bytes, contents_of(path)};
}

Files safetensors_seeds() { return also_gzipped(golden("python.safetensors")); }

void read_safetensors(std::string_view bytes) {
  const fs::path path = as_file(bytes);
  io::load_safetensors_metadata(path);
  for (const auto& [name, tensor] : io::load_safetensors(path)) to_string(tensor);
}

// One of each thing that a checkpoint holds.
struct SavedRun {
  SavedRun() {
    checkpoint.add("model", model).add("optimizer", optimizer).add("average", average);
    checkpoint.add("loader", loader).add("scaler", scaler).add("random", random);
    checkpoint.add("note", note).add("losses", losses);
  }

  void step() {
    const auto [inputs, targets] = *loader.begin();
    const Variable loss = mse_loss(model(inputs), targets);
    optimizer.minimize(loss);
    average.update();
    losses.push_back(loss.item() + random.rand({}).item());
  }

  nn::Sequential model{nn::Linear(2, 1), nn::BatchNorm(1)};
  optim::Optimizer optimizer{
      model.parameters(), optim::Adam{}, {.lr = optim::ReduceOnPlateau({.lr = 0.1})}};
  optim::ModelAverage average{model.parameters(), {.rate = 0.5}};
  io::DataLoader loader{Tensor::ones({8, 2}), Tensor::ones({8, 1}), {.batch_size = 4}};
  optim::LossScaler scaler;
  Generator random{1};
  std::string note = "text";
  std::vector<double> losses;
  io::Checkpoint checkpoint;
};

Files checkpoint_seeds() {
  SavedRun run;
  run.step();
  const fs::path path = as_file("");
  run.checkpoint.save(path);
  return {contents_of(path), golden("checkpoint_1.safetensors")};
}

void read_checkpoint(std::string_view bytes) {
  const fs::path path = as_file(bytes);
  try {
    io::Checkpoint().load(path, {.strict = false});
  } catch (const Error&) {
    // Checksums refuse nearly every change. With new ones, it reaches the code behind them.
    detail::write_checkpoint(path, io::load_safetensors(path), {});
  }
  SavedRun run;
  run.checkpoint.load(path, {.strict = false});
  run.step();
}

Files idx_seeds() {
  Files all = also_gzipped({"\0\0\x08\x02\0\0\0\x02\0\0\0\x03zyxwvu", 18});
  all.emplace_back("\0\0\x0B\x01\0\0\0\x02wxyz", 12);
  all.emplace_back("\0\0\x0E\0stuvwxyz", 12);
  return all;
}

void read_idx(std::string_view bytes) { to_string(io::read_idx(as_file(bytes))); }

const Listed kSafetensors({"safetensors", safetensors_seeds, read_safetensors});
const Listed kCheckpoint({"checkpoint", checkpoint_seeds, read_checkpoint});
const Listed kIdx({"idx", idx_seeds, read_idx});

}  // namespace
}  // namespace reel::test
