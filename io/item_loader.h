#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <reel/io/item.h>
#include <reel/io/loader.h>
#include <reel/tensor/random.h>

namespace reel::io {

/// For an ItemLoader, whose constructor checks them.
struct ItemLoaderOptions {
  int64_t batch_size = 64;  ///< In items, of all shards together.
  bool shuffle = true;      ///< False keeps the items in their order.
  /// An epoch's order and its items' random numbers depend on this and on the epoch's number.
  /// Without it, each new loader gets another, as in LoaderOptions.
  std::optional<uint64_t> seed = {};
  /// Leaves out a last batch that would be smaller than the others. It must not be the only one.
  bool drop_last = false;
  /// Threads that get items at once, up to 1024. Each runs its kernels on itself alone. With 0, the
  /// loop's thread makes each batch when it is asked for. The batches are the same for any number.
  int workers = 0;
  /// The most batches that workers have begun and the loop has not taken, which bounds their
  /// memory. By default it is 2, or enough for two items a worker if that is more.
  std::optional<int64_t> prefetch = {};
  Shard shard = {};                  ///< As in LoaderOptions. A shard gets only its own items.
  Device device = current_device();  ///< Where the batches go.
  /// Fields whose first size differs between items, each with the value that fills up the ends of
  /// the shorter ones: `{{"tokens", 0}, {"labels", -100}}`.
  std::map<std::string, Scalar> padded = {};
  /// Such fields that are put end to end instead.
  std::vector<std::string> joined = {};
};

/// Gives the Item at an index, and may take a Generator as well. It is called as a const object.
template <class Get>
concept ItemFunction = std::is_invocable_r_v<Item, const Get&, int64_t, Generator&> ||
                       std::is_invocable_r_v<Item, const Get&, int64_t>;

/// Has `size()`, and gives an Item by the first that it has of `get(index, generator)`,
/// `get(index)` and `[index]`. These are const.
template <class Data>
concept DataSet = requires(const Data& data) {
  { data.size() } -> std::integral;
} && (requires(const Data& data, int64_t index, Generator& generator) {
  { data.get(index, generator) } -> std::convertible_to<Item>;
} || requires(const Data& data, int64_t index) {
  { data.get(index) } -> std::convertible_to<Item>;
} || requires(const Data& data, int64_t index) {
  { data[index] } -> std::convertible_to<Item>;
});

/// Makes batches from any data set. Each loop over it is the next epoch:
/// `for (const ItemBatch& batch : loader)`. All items have the same names, and each field has one
/// dtype and, unless it is padded or joined, one shape.
///
/// An item is got with the CPU as the current device, and without gradients or autocast. Its
/// generator depends on the seed, the epoch and its index alone, and stands in for the shared
/// stream meanwhile, so `Tensor::rand` and `dropout` draw from it too, though `std::rand` does not.
/// So a checkpoint resumes exactly with any number of workers. What an item throws reaches the loop
/// at its batch, nested in an Error that names the index. The child of a `fork` makes the rest of
/// the epoch on its own thread.
class ItemLoader : public Loader<ItemBatch> {
 public:
  /// The items are `get(0)` to `get(count - 1)`. Workers call it at once, until their loop is left
  /// or the loader is destroyed.
  template <ItemFunction Get>
  ItemLoader(int64_t count, Get get, const ItemLoaderOptions& options = {})
      : ItemLoader(options, count,
                   [own = std::make_shared<const Get>(std::move(get))](
                       int64_t index, [[maybe_unused]] Generator& generator) -> Item {
                     if constexpr (std::is_invocable_v<const Get&, int64_t, Generator&>) {
                       return (*own)(index, generator);
                     } else {
                       return (*own)(index);
                     }
                   }) {}

  /// It keeps the data set, so move a large one in, or refer to it from a lambda instead.
  template <DataSet Data>
  explicit ItemLoader(Data data, const ItemLoaderOptions& options = {})
      : ItemLoader(options, std::make_shared<const Data>(std::move(data))) {}

 private:
  ItemLoader(const ItemLoaderOptions& options, int64_t count,
             std::function<Item(int64_t, Generator&)> get);

  template <class Data>
  ItemLoader(const ItemLoaderOptions& options, const std::shared_ptr<const Data>& data)
      : ItemLoader(options, static_cast<int64_t>(data->size()),
                   [data](int64_t index, [[maybe_unused]] Generator& generator) -> Item {
                     if constexpr (requires { data->get(index, generator); }) {
                       return data->get(index, generator);
                     } else if constexpr (requires { data->get(index); }) {
                       return data->get(index);
                     } else {
                       return (*data)[index];
                     }
                   }) {}
};

}  // namespace reel::io
