#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <reel/io/loader.h>
#include <reel/tensor/random.h>
#include <reel/tensor/tensor.h>

namespace reel::io {

/// Fresh tensors that the caller may keep or change.
struct Batch {
  Tensor inputs, targets;  ///< One row for each sample. `targets` is undefined if the loader's are.
};

/// For a DataLoader, whose constructor checks them.
struct LoaderOptions {
  int64_t batch_size = 64;  ///< In samples, of all shards together.
  bool shuffle = true;      ///< False keeps the samples in their order.
  /// An epoch's order depends on this and on the epoch's number, and on nothing else. Without it,
  /// each new loader gets another, which follows from `reel::seed` and is the same for all shards.
  /// With several processes, it follows the seed that rank 0 had when the DataParallel or the
  /// optimizer was made.
  std::optional<uint64_t> seed = {};
  /// Leaves out a last batch that would be smaller than the others. It must not be the only one.
  bool drop_last = false;
  /// How many batches a thread of the loop's own makes ahead of it. The batches stay the same,
  /// and what that thread throws reaches the loop at its batch.
  int64_t prefetch = 0;
  /// Turns each batch into what the loop gets, one call at a time, and on that thread if there is
  /// one. The generator depends on the seed and the batch's place alone, and stands in for the
  /// shared stream meanwhile.
  std::function<Batch(Batch batch, Generator& generator)> transform = {};
  /// The loop gets this one of `count` equal parts of each batch, so `batch_size` is a multiple of
  /// that. The last batch loses the few samples that do not divide.
  Shard shard = {};
};

/// Cuts tensors into batches. Each loop over it is the next epoch:
/// `for (auto [inputs, targets] : loader)`.
class DataLoader : public Loader<Batch> {
 public:
  /// Both have one row for each sample, in any dtype. `targets` may be undefined. They are shared,
  /// and not copied.
  DataLoader(const Tensor& inputs, const Tensor& targets, const LoaderOptions& options = {});
};

}  // namespace reel::io
