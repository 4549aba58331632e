#include <zlib.h>

#include <filesystem>

#include <reel/io/internal/checkpoint_file.h>
#include <reel/reel.h>

#include "parsers.h"

#ifdef REEL_HAS_TOKENIZER
#include "../../examples/gpt2/tokenizer.h"
#endif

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

#ifdef REEL_HAS_TOKENIZER
// vocab.json, merges.txt and a text, with a form feed between them.
Files tokenizer_seeds() {
  return {golden("gpt2/vocab.json") + '\f' + golden("gpt2/merges.txt") +
          "\fthe tape's 12 ops,\r\n  caf\xC3\xA9<|endoftext|>"};
}

void read_tokenizer(std::string_view bytes) {
  const auto next_part = [&] {
    const std::string_view part = bytes.substr(0, bytes.find('\f'));
    bytes.remove_prefix(std::min(bytes.size(), part.size() + 1));
    return part;
  };
  as_file(next_part(), "vocab.json");
  const Tokenizer tokenizer(as_file(next_part(), "merges.txt").parent_path());
  std::string decoded;
  for (const int64_t id : tokenizer.encode(bytes)) decoded += tokenizer.decode(id);
  if (decoded != bytes) throw std::logic_error("the tokens do not spell the text");
}

const Listed kExampleTokenizer({"example_tokenizer", tokenizer_seeds, read_tokenizer});
#endif

const Listed kSafetensors({"safetensors", safetensors_seeds, read_safetensors});
const Listed kCheckpoint({"checkpoint", checkpoint_seeds, read_checkpoint});
const Listed kIdx({"idx", idx_seeds, read_idx});

}  // namespace
}  // namespace reel::test
