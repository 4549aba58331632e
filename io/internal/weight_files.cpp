#include <reel/io/internal/weight_files.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/shard_index.h>

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

// As in "model-00001-of-00002.safetensors".
bool is_named_as_a_shard(const std::string& name) {
  return name.find("-of-0") != std::string::npos && name.find("-of-00001.") == std::string::npos;
}

std::string weights_in_folder(const char* op, const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    // macOS leaves a "._" twin of each file on other systems' disks.
    if (std::string name = next->path().filename(); !name.starts_with('.'))
      names.insert(std::move(name));
  }
  if (error) fail("{}: '{}' cannot be listed: {}", op, folder.string(), error.message());
  if (names.contains("model.safetensors")) return folder / "model.safetensors";
  const auto ending_in = [&](std::string_view ending) {
    std::vector<std::string> found;
    std::ranges::copy_if(names, std::back_inserter(found),
                         [&](const std::string& name) { return name.ends_with(ending); });
    return found;
  };
  std::vector<std::string> found = ending_in(".safetensors.index.json");
  if (found.empty()) {
    found = ending_in(".safetensors");
    if (!found.empty() && std::ranges::all_of(found, is_named_as_a_shard)) {
      fail("{}: '{}' has the shard '{}', but no model.safetensors.index.json; download that too",
           op, folder.string(), found[0]);
    }
  }
  if (found.size() == 1) return folder / found[0];
  if (!found.empty()) {
    fail("{}: '{}' is a folder with several sets of weights, '{}'; give the path of one", op,
         folder.string(), shortened(joined(found, "', '")));
  }
  fail("{}: '{}' is a folder with no safetensors file{}", op, folder.string(),
       names.contains("pytorch_model.bin") || names.contains("pytorch_model.bin.index.json")
           ? "; its weights are in PyTorch's own format, so convert them"
           : "");
}

}  // namespace

WeightFiles::Shard::Shard(const char* op, const std::string& path)
    : file(op, path),
      header(read_header(file)),
      data_start(file.position()),
      data_bytes(checked_data_bytes(file, header)) {}

WeightFiles::WeightFiles(const char* op, const std::string& path) : op_(op), path_(path) {
  std::error_code unknown;  // Opening it as a file gives the reason.
  const std::string file = fs::is_directory(path, unknown) ? weights_in_folder(op, path) : path;
  if (file.ends_with(".json")) {
    add_shards_of(file);
  } else {
    add_shard(file);
  }
}

void WeightFiles::add_shard(const std::string& path) {
  Shard& shard = *shards_.emplace_back(std::make_unique<Shard>(op_, path));
  // The length of gzipped data takes a pass to learn, which a mere listing does not need.
  if (!shard.file.is_gzip()) require_data_bytes(shard.file, shard.data_start, shard.data_bytes);
  for (const SafetensorsHeader::Entry& entry : shard.header.entries) {
    if (!places_.emplace(entry.name, Place{&shard, &entry}).second)
      shard.file.fail(fmt::format("holds '{}', as another shard does", shortened(entry.name)));
  }
}

void WeightFiles::add_shards_of(const std::string& index_path) {
  InputFile index(op_, index_path);
  for (const auto& [file, names] : read_shard_index(index)) {
    add_shard(fs::path(index_path).parent_path() / file);
    for (const std::string& name : names) {
      if (const auto found = places_.find(name);
          found != places_.end() && found->second.shard == shards_.back().get())
        continue;
      index.fail(fmt::format("has '{}' in '{}', which lacks it; are they from different saves?",
                             shortened(name), file));
    }
  }
}

const WeightFiles::Place& WeightFiles::place_of(const std::string& name) const {
  if (const auto found = places_.find(name); found != places_.end()) return found->second;
  const auto longer = std::ranges::find_if(
      places_, [&](const auto& place) { return place.first.ends_with('.' + name); });
  fail("{}: '{}' has no tensor '{}'{}", op_, path_, shortened(name),
       longer == places_.end() ? fmt::format(" among its {}", places_.size())
                               : fmt::format("; it has '{}'", shortened(longer->first)));
}

std::vector<std::string> WeightFiles::in_stored_order(std::vector<std::string> names) const {
  std::map<std::tuple<const std::string&, int64_t, const std::string&>, size_t> order;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [shard, entry] = place_of(names[i]);
    order.insert({{shard->file.path(), entry->offsets[0], entry->name}, i});
  }
  std::vector<std::string> sorted;
  sorted.reserve(order.size());
  for (const auto& [place, index] : order) sorted.push_back(std::move(names[index]));
  return sorted;
}

Tensor WeightFiles::outline(const std::string& name) const {
  const auto [shard, entry] = place_of(name);
  return stand_in(Shape(entry->shape), dtype_of_entry(shard->file, *entry));
}

Tensor WeightFiles::read(const std::string& name) {
  const auto [shard, entry] = place_of(name);
  const DType dtype = dtype_of_entry(shard->file, *entry);
  const std::scoped_lock lock(reading_);
  if (!shard->is_length_checked) {
    require_data_bytes(shard->file, shard->data_start, shard->data_bytes);  // And gzip's checksum.
    shard->is_length_checked = true;
  }
  shard->file.seek(shard->data_start + entry->offsets[0]);
  Tensor tensor = Tensor::empty(Shape(entry->shape), dtype, Device::cpu());
  if (read_elements(shard->file, tensor) < bytes_of(tensor))
    shard->file.fail(fmt::format("was cut off while '{}' was being read", shortened(name)));
  return tensor;
}

NamedTensors WeightFiles::read_everything() && {
  for (const auto& [name, place] : places_) dtype_of_entry(place.shard->file, *place.entry);
  NamedTensors tensors;
  for (const auto& shard : shards_) {
    shard->file.seek(shard->data_start);
    tensors.merge(read_tensors(shard->file, shard->header));
  }
  return tensors;
}

}  // namespace reel::detail
