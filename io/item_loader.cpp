#include <reel/io/item_loader.h>

#include <algorithm>
#include <exception>
#include <numeric>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/io/internal/batches.h>
#include <reel/io/internal/collate.h>

namespace reel::io {
namespace {

using detail::fail;

constexpr int kMostLoaderWorkers = 1024;

struct ItemSource {
  std::function<Item(int64_t, Generator&)> get;
  ItemLoaderOptions options;
};

std::vector<int64_t> indices_at(const detail::BatchPlace& place) {
  if (place.order.defined()) {
    const auto* order = place.order.data<int64_t>();
    return {order + place.first, order + place.last};
  }
  std::vector<int64_t> indices(place.last - place.first);
  std::iota(indices.begin(), indices.end(), place.first);
  return indices;
}

class ItemJob : public detail::BatchJob<ItemBatch> {
 public:
  ItemJob(const ItemSource& source, const detail::BatchPlace& place)
      : source_(source), place_(place), collator_(indices_at(place), source.options) {}

  void prepare(int64_t begin, int64_t end) override {
    for (int64_t row = begin; row < end; ++row) collator_.put(row, item(collator_.index(row)));
  }

  ItemBatch finish() override { return collator_.batch(); }

 private:
  Item item(int64_t index) const {
    Generator generator = place_.generator(index);
    const detail::LoadingScope scope(generator, Device::cpu());
    try {
      return source_.get(index, generator);
    } catch (const std::exception& error) {
      std::throw_with_nested(Error(fmt::format("ItemLoader: item {}: {}", index, error.what())));
    } catch (...) {
      std::throw_with_nested(Error(
          fmt::format("ItemLoader: item {} threw something that is no std::exception", index)));
    }
  }

  const ItemSource& source_;
  detail::BatchPlace place_;
  detail::Collator collator_;
};

int64_t default_prefetch(const ItemLoaderOptions& options) {
  // The Loader refuses a batch size or a shard that is not positive.
  const int64_t items = std::max<int64_t>(options.batch_size / std::max(options.shard.count, 1), 1);
  return items >= options.workers ? 2 : detail::ceil_div(int64_t{2} * options.workers, items);
}

detail::LoaderPlan plan_for_items(int64_t count, const ItemLoaderOptions& options) {
  if (count < 0) fail("ItemLoader: the count of items is {}; it must not be negative", count);
  if (options.workers < 0 || options.workers > kMostLoaderWorkers)
    fail("ItemLoader: workers is {}; it must be from 0 to {}", options.workers, kMostLoaderWorkers);
  const int64_t prefetch = options.prefetch.value_or(default_prefetch(options));
  if (prefetch < (options.workers > 0 ? 1 : 0)) {
    fail("ItemLoader: prefetch is {} for {} workers; it must be positive, or 0 without workers",
         prefetch, options.workers);
  }
  for (const std::string& name : options.joined) {
    if (options.padded.contains(name))
      fail("ItemLoader: '{}' is both padded and joined; a field can be just one of these", name);
  }
  const DeviceScope refuses_a_missing_one(options.device);
  return {.name = "ItemLoader",
          .samples = count,
          .batch_size = options.batch_size,
          .shuffle = options.shuffle,
          .drop_last = options.drop_last,
          .seed = options.seed,
          .draws_its_seed = !options.seed,
          .shard = options.shard,
          .workers = options.workers,
          .prefetch = prefetch};
}

}  // namespace

ItemLoader::ItemLoader(const ItemLoaderOptions& options, int64_t count,
                       std::function<Item(int64_t, Generator&)> get)
    : Loader(plan_for_items(count, options),
             [source = ItemSource{std::move(get), options}](const detail::BatchPlace& place) {
               return std::make_unique<ItemJob>(source, place);
             }) {}

}  // namespace reel::io
