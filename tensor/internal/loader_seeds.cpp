#include <reel/tensor/internal/loader_seeds.h>

#include <algorithm>
#include <bit>
#include <map>

#include <reel/base/internal/mutex.h>
#include <reel/tensor/random.h>

namespace reel::detail {
namespace {

struct LoaderSeeds {
  Mutex mutex;
  uint64_t base = 0;
  bool is_shared = false;
  uint64_t sharded_before = 0;  // In the run that this one resumes.
  std::map<std::pair<int, int>, uint64_t> made;
};

LoaderSeeds& loader_seeds() {
  static LoaderSeeds seeds;
  return seeds;
}

constexpr uint64_t kFirstStream = uint64_t{1} << 62;  // Far from those of weights and of epochs.

uint64_t as_seed(const Tensor& draw) { return std::bit_cast<uint64_t>(draw.item()); }

}  // namespace

void restart_loader_seeds(uint64_t seed) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  if (seeds.is_shared) return;
  seeds.base = seed;
  seeds.sharded_before = 0;
  seeds.made.clear();
}

void share_loader_seeds(uint64_t seed) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  seeds.base = seed;
  seeds.is_shared = true;
}

uint64_t sharded_loaders() {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  uint64_t most = 0;
  for (const auto& [shard, made] : seeds.made) most = std::max(most, shard.second > 1 ? made : 0);
  return seeds.sharded_before + most;
}

void set_sharded_loaders(uint64_t count) {
  LoaderSeeds& seeds = loader_seeds();
  const std::scoped_lock lock(seeds.mutex);
  seeds.sharded_before = count;
  std::erase_if(seeds.made, [](const auto& entry) { return entry.first.second > 1; });
}

LoaderSeed::LoaderSeed(int rank, int count) {
  LoaderSeeds& seeds = loader_seeds();
  std::unique_lock lock(seeds.mutex);
  if (count > 1 || seeds.is_shared) {
    own_base_ = seeds.base;
    number_ = seeds.made[{rank, count}]++ + (count > 1 ? seeds.sharded_before : 0);
    return;
  }
  lock.unlock();
  value_ = as_seed(Tensor::rand({}, DType::f64, Device::cpu()));
}

uint64_t LoaderSeed::value() {
  if (value_) return *value_;
  LoaderSeeds& seeds = loader_seeds();
  std::unique_lock lock(seeds.mutex);
  Generator generator(seeds.is_shared ? seeds.base : own_base_, kFirstStream + number_);
  lock.unlock();
  return value_.emplace(as_seed(generator.rand({}, DType::f64, Device::cpu())));
}

}  // namespace reel::detail
