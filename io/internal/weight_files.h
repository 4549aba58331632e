#pragma once

#include <memory>

#include <reel/base/internal/mutex.h>
#include <reel/io/internal/safetensors_file.h>

namespace reel::detail {

/// The safetensors files that a path of io/weights.h stands for, open and with checked headers.
/// Errors name `op`.
class WeightFiles {
 public:
  struct Shard {
    Shard(const char* op, const std::string& path);

    InputFile file;
    SafetensorsHeader header;
    uint64_t data_start, data_bytes;
    bool is_length_checked = false;
  };
  struct Place {
    Shard* shard;
    const SafetensorsHeader::Entry* entry;
  };

  WeightFiles(const char* op, const std::string& path);

  const std::map<std::string, Place>& places() const { return places_; }
  /// Those names, each once, in the order in which the files hold them.
  std::vector<std::string> in_stored_order(std::vector<std::string> names) const;

  /// A stand-in for the tensor, and the tensor. Both throw for a dtype that Reel lacks.
  Tensor outline(const std::string& name) const;
  Tensor read(const std::string& name);

  /// Every tensor, in one pass over each file. Nothing else may have been read.
  NamedTensors read_everything() &&;

 private:
  const Place& place_of(const std::string& name) const;
  void add_shard(const std::string& path);
  void add_shards_of(const std::string& index_path);

  const char* op_;
  std::string path_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::map<std::string, Place> places_;
  Mutex reading_;
};

}  // namespace reel::detail
