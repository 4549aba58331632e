#pragma once

#include <map>
#include <string>
#include <vector>

#include <reel/io/internal/input_file.h>

namespace reel::detail {

/// The names of the tensors in each file, from the "weight_map" of a sharded model's index. There
/// is at least one file, and each is a plain name with no folder.
using ShardIndex = std::map<std::string, std::vector<std::string>>;
ShardIndex read_shard_index(InputFile& file);

}  // namespace reel::detail
