#include <reel/tensor/internal/loader_seeds.h>

#include <map>
#include <mutex>

namespace reel::detail {
namespace {

struct LoaderSeeds {
  std::mutex mutex;
  uint64_t base = 0;
  bool is_shared = false;
  std::map<std::pair<int, int>, uint64_t> made;
};

LoaderSeeds& loader_seeds() {
  static LoaderSeeds seeds;
  return seeds;
}

}  // namespace

void restart_loader_seeds(uint64_t seed) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  if (seeds.is_shared) return;
  seeds.base = seed;
  seeds.made.clear();
}

void share_loader_seeds(uint64_t seed) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  seeds.base = seed;
  seeds.is_shared = true;
}

uint64_t next_loader_number(int rank, int count) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  return seeds.made[{rank, count}]++;
}

uint64_t base_of_loader_seeds() {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  return seeds.base;
}

bool are_loader_seeds_shared() {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  return seeds.is_shared;
}

}  // namespace reel::detail
