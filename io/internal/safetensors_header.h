#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <reel/io/internal/input_file.h>
#include <reel/io/safetensors.h>

// The start of a safetensors file: a length of eight bytes, and that much JSON.
namespace reel::detail {

struct SafetensorsHeader {
  struct Entry {
    std::string name, dtype;
    std::vector<int64_t> shape, offsets;
  };

  std::vector<Entry> entries;
  io::Metadata metadata;
};

/// Every entry has all its fields, a name of its own, two offsets and no negative number.
SafetensorsHeader read_header(InputFile& file);

/// Padded so that the data is aligned.
std::string encode_header(const char* op, const SafetensorsHeader& header);

/// "F32", "BOOL" and so on.
std::string safetensors_name(DType dtype);
std::optional<DType> dtype_named(const std::string& name);

}  // namespace reel::detail
