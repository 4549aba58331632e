#include <reel/io/npy.h>
#include <reel/io/weights.h>

#include "parsers.h"

namespace reel::test {
namespace {

std::vector<std::string> npy_seeds() {
  return {golden("numpy/counting.npy"), golden("numpy/version_3.npy.gz")};
}

void read_npy(std::string_view bytes) { to_string(io::load_npy(as_file(bytes))); }

std::vector<std::string> npz_seeds() {
  const std::filesystem::path path = as_file("");
  io::save_npz(path, {{"x", Tensor::ones({3, 2})}}, {.compressed = true});
  return {golden("numpy/zip64.npz"), golden("numpy/every_layout.npz"), contents_of(path)};
}

void read_npz(std::string_view bytes) {
  for (const auto& [name, tensor] : io::load_npz(as_file(bytes))) to_string(tensor);
}

// An index, a form feed, and the shard that it calls "s".
std::vector<std::string> shard_index_seeds() {
  return {R"({"metadata":{"total_size":[1.5,null]},"weight_map":{"f32":"s","u8":"s"}})"
          "\f" +
          golden("python.safetensors")};
}

void read_sharded_model(std::string_view bytes) {
  const std::string_view index = bytes.substr(0, bytes.find('\f'));
  as_file(bytes.substr(std::min(bytes.size(), index.size() + 1)), "s");
  const io::Weights weights(as_file(index, "index.json"));
  for (const io::TensorInfo& info : weights.list()) to_string(weights.read(info.name));
}

const Listed kNpy({"npy", npy_seeds, read_npy});
const Listed kNpz({"npz", npz_seeds, read_npz});
const Listed kShardedModel({"sharded_model", shard_index_seeds, read_sharded_model});

}  // namespace
}  // namespace reel::test
