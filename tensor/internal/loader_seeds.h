#pragma once

#include <cstdint>
#include <optional>

// Seeds for loaders that were given none. A lone loader draws one from the shared stream. Shards
// and processes must get the same one whatever each has drawn, so they count their loaders instead.
namespace reel::detail {

/// What `seed` calls. It does nothing once the process is one of several.
void restart_loader_seeds(uint64_t seed);

/// Makes this process one of several, all of which give the same seed here.
void share_loader_seeds(uint64_t seed);

/// How many loaders of a shard have taken a seed, for checkpoints, and the way back to such a
/// count.
uint64_t sharded_loaders();
void set_sharded_loaders(uint64_t count);

/// A loader's seed. It has its place among the program's loaders from the start, and its value from
/// when that is first asked for: by then the processes have agreed.
class LoaderSeed {
 public:
  /// The next for a loader of this shard.
  LoaderSeed(int rank, int count);
  explicit LoaderSeed(uint64_t value) : value_(value) {}

  uint64_t value();

 private:
  std::optional<uint64_t> value_;
  uint64_t own_base_ = 0, number_ = 0;
};

}  // namespace reel::detail
