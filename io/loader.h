#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <reel/autograd/state.h>

namespace reel::io {

/// One of several processes that share each batch.
struct Shard {
  int rank = 0, count = 1;  ///< The rank is from 0 to count - 1.
};

}  // namespace reel::io

namespace reel::detail {

class LoaderSeed;
struct BatchPlace;
template <class Result>
class BatchJob;
template <class Result>
class Batches;

/// What a loader cuts into batches, and how.
struct LoaderPlan {
  /// Where the batch that starts at this sample ends: there too, if no batch is left.
  int64_t batch_end(int64_t first) const;

  const char* name;  // For errors.
  int64_t samples, batch_size;
  bool shuffle, drop_last;
  std::optional<uint64_t> seed;
  bool draws_its_seed;
  io::Shard shard;
  int workers;
  int64_t prefetch;  // At least 1 if there are workers.
};

/// The job that makes the batch at a place.
template <class Result>
using BatchSource = std::function<std::unique_ptr<BatchJob<Result>>(const BatchPlace& place)>;

}  // namespace reel::detail

namespace reel::io {

/// What a DataLoader and an ItemLoader share: the order of samples, shards, epochs and checkpoints.
/// Each loop over it is the next epoch, and yields a `Result` for each batch.
template <class Result>
class Loader {
 public:
  /// A copy shares the data, and counts its epochs by itself. A move is a copy.
  Loader(const Loader&) = default;
  Loader& operator=(const Loader&) = default;

  struct End {};

  class Iterator {
   public:
    using value_type = Result;
    using difference_type = std::ptrdiff_t;

    Iterator(const Iterator&) = default;
    Iterator(Iterator&&) noexcept = default;
    ~Iterator() = default;
    /// `it = loader.begin()` ends the loop that `it` was running, and starts the next epoch.
    Iterator& operator=(Iterator other);

    Result operator*() const;
    /// After a checkpoint has been loaded, it goes to the batch that comes next there.
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(End end) const;

   private:
    friend Loader;
    Iterator(Loader& loader, uint64_t seed, int64_t first);

    bool is_the_loop() const { return loader_->loop_.lock() == batches_; }
    bool is_at_end() const { return loader_->plan_.batch_end(first_) == first_; }
    bool is_current() const;

    Loader* loader_;
    std::shared_ptr<detail::Batches<Result>> batches_;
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

 protected:
  Loader(const detail::LoaderPlan& plan, detail::BatchSource<Result> source);

 private:
  // Those that this very object has begun. Their threads end with it, even if an iterator is kept,
  // because the data that they read may go next.
  class Passes {
   public:
    Passes() = default;
    Passes(const Passes& /*other*/) noexcept {}
    Passes& operator=(const Passes& other);
    ~Passes() { stop(); }
    void add(const std::shared_ptr<detail::Batches<Result>>& batches);

   private:
    void stop();

    std::vector<std::weak_ptr<detail::Batches<Result>>> begun_;
  };

  detail::LoaderPlan plan_;
  std::shared_ptr<const detail::BatchSource<Result>> source_;
  int64_t epoch_ = 0, samples_ = 0, loads_ = 0;
  bool has_begun_ = false;
  std::shared_ptr<detail::LoaderSeed> seed_;
  // The batches of the loop that is running, and the loader that it is over, which a copy is not.
  std::weak_ptr<const detail::Batches<Result>> loop_;
  const Loader* looped_ = nullptr;
  // At the loop's present batch: the inner passes that have begun, and whether one has ended.
  uint64_t inner_passes_ = 0;
  bool has_had_inner_pass_ = false;
  // Of a loop that seemed to have been left.
  std::weak_ptr<const detail::Batches<Result>> given_up_;
  Passes passes_;
};

}  // namespace reel::io
