#pragma once

#include <cstdint>

// Seeds for loaders that were given none. The shards of a data set must get the same one, whatever
// each process has drawn from the shared stream, so they count their loaders instead of drawing.
namespace reel::detail {

/// What `seed` calls. It does nothing once the process is one of several.
void restart_loader_seeds(uint64_t seed);

/// Makes this process one of several, all of which give the same seed here.
void share_loader_seeds(uint64_t seed);

/// How many loaders of this shard have asked before.
uint64_t next_loader_number(int rank, int count);

/// The seed that the loaders with numbers start from.
uint64_t base_of_loader_seeds();

bool are_loader_seeds_shared();

}  // namespace reel::detail
