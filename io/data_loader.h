#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <reel/autograd/state.h>
#include <reel/tensor/tensor.h>

namespace reel::detail {
class Batches;
class LoaderSeed;
}  // namespace reel::detail

namespace reel::io {

/// Fresh tensors that the caller may keep or change.
struct Batch {
  Tensor inputs, targets;  ///< One row for each sample. `targets` is undefined if the loader's are.
};

/// One of several processes that share each batch.
struct Shard {
  int rank = 0, count = 1;  ///< The rank is from 0 to count - 1.
};

/// For a DataLoader, whose constructor checks them.
struct LoaderOptions {
  int64_t batch_size = 64;  ///< In samples, of all shards together.
  bool shuffle = true;      ///< False keeps the samples in their order.
  /// An epoch's order depends on this and on the epoch's number, and on nothing else. Without it,
  /// each new loader gets another, which follows from `reel::seed` and is the same for all shards.
  std::optional<uint64_t> seed = {};
  /// Leaves out a last batch that would be smaller than the others. It must not be the only one.
  bool drop_last = false;
  /// How many batches a thread of the loop's own makes ahead of it. The batches stay the same.
  int64_t prefetch = 0;
  /// Turns each batch into what the loop gets, one call at a time, and on that thread if there is
  /// one. What it draws from this generator depends on the seed and the batch's place alone.
  std::function<Batch(Batch batch, Generator& generator)> transform = {};
  /// The loop gets this one of `count` equal parts of each batch, so `batch_size` is a multiple of
  /// that. The last batch loses the few samples that do not divide.
  Shard shard = {};
};

/// Cuts a data set into batches. Each loop over it is the next epoch:
/// `for (auto [inputs, targets] : loader)`.
class DataLoader {
 public:
  /// Both have one row for each sample, in any dtype. `targets` may be undefined. They are shared,
  /// and not copied.
  DataLoader(Tensor inputs, Tensor targets, const LoaderOptions& options = {});

  struct End {};

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    Iterator(const Iterator&) = default;
    Iterator(Iterator&&) noexcept = default;
    ~Iterator() = default;
    /// `it = loader.begin()` ends the loop that `it` was running, and starts the next epoch.
    Iterator& operator=(Iterator other);

    Batch operator*() const;
    /// After a checkpoint has been loaded, it goes to the batch that comes next there.
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(End end) const;

   private:
    friend DataLoader;
    Iterator(DataLoader& loader, uint64_t seed, int64_t first);

    bool is_the_loop() const { return loader_->loop_.lock() == batches_; }
    bool is_at_end() const { return loader_->batch_end(first_) == first_; }
    bool is_current() const;

    DataLoader* loader_;
    std::shared_ptr<detail::Batches> batches_;
    int64_t epoch_, first_, loads_;
    bool is_inner_ = false;
  };

  /// Starts the next epoch. After a checkpoint from inside a loop is loaded, it goes on with the
  /// rest of that epoch instead, which may be empty. At each batch of a loop over this loader, one
  /// more whole pass may run, in an order of its own: it is no epoch, and leaves the loop as it is.
  Iterator begin();
  /// An iterator equals this once its epoch has no batch left.
  static End end() { return {}; }

  /// Batches in each epoch.
  int64_t size() const;

  /// The epochs that have ended: `while (loader.epoch() < 5) for (auto batch : loader) ...`.
  int64_t epoch() const { return epoch_; }
  /// The samples that the present epoch has handed out, to all shards.
  int64_t position() const { return samples_; }
  /// Ends an epoch that a loop has left early. Else the next loop does so; until then `epoch` does
  /// not count it, and a checkpoint resumes inside it.
  void end_epoch();

  /// Its epoch and position, and its seed unless the options give that.
  void list_state(State& state);

 private:
  int64_t batch_end(int64_t first) const;
  bool draws_its_seed() const;

  Tensor inputs_, targets_;
  LoaderOptions options_;
  int64_t epoch_ = 0, samples_ = 0, loads_ = 0;
  bool has_begun_ = false;
  std::shared_ptr<detail::LoaderSeed> seed_;
  // The batches of the loop that is running, and the loader that it is over, which a copy is not.
  std::weak_ptr<const detail::Batches> loop_;
  const DataLoader* looped_ = nullptr;
  // At the loop's present batch: the inner passes that have begun, and whether one has ended.
  uint64_t inner_passes_ = 0;
  bool has_had_inner_pass_ = false;
  std::weak_ptr<const detail::Batches> given_up_;  // Of a loop that seemed to have been left.
};

}  // namespace reel::io
