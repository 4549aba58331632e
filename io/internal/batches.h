#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include <reel/autograd/internal/mixing.h>
#include <reel/base/internal/mutex.h>
#include <reel/io/loader.h>
#include <reel/tensor/internal/own_stream.h>

namespace reel::detail {

/// This shard's part of a batch: from `first` to `last` in an epoch's order.
struct BatchPlace {
  /// Random numbers that depend on the seed, the epoch and this number of a sample alone.
  Generator generator(int64_t sample) const;

  uint64_t seed;
  int64_t epoch;
  const Tensor& order;  // Undefined for the samples' own.
  int64_t first, last;
};

/// What a user's function runs in: the same on any thread, whatever scopes the loop is in.
class LoadingScope {
 public:
  LoadingScope(Generator& generator, Device device) : stream_(generator), device_(device) {}

 private:
  OwnStreamScope stream_;
  DeviceScope device_;
  NoGrad no_grad_;
  WithoutAutocast as_written_;
};

/// The making of one batch.
template <class Result>
class BatchJob {
 public:
  virtual ~BatchJob() = default;

  /// Gets the samples from `begin` to `end` of the batch ready. Threads do so for several such
  /// ranges at once.
  virtual void prepare(int64_t /*begin*/, int64_t /*end*/) {}
  /// Once all are ready.
  virtual Result finish() = 0;
};

/// One epoch's batches, each a function of where it starts. Workers make the next few ahead of
/// time. They share each batch, so neither the wait for the first nor the memory grows with their
/// number.
template <class Result>
class Batches {
 public:
  Batches(const LoaderPlan& plan, std::shared_ptr<const BatchSource<Result>> source, uint64_t seed,
          int64_t epoch, int64_t first);
  Batches(const Batches&) = delete;
  Batches& operator=(const Batches&) = delete;
  ~Batches() { stop(); }

  Result take(int64_t first);
  /// Waits for the parts that workers have begun, and ends them. `take` then makes each batch.
  void stop();

 private:
  // A batch that workers have begun.
  struct Slot {
    int64_t first, parts;
    int64_t begun = 0, prepared = 0;
    std::unique_ptr<BatchJob<Result>> job = {};
    bool is_done = false;
    Result batch = {};
    std::exception_ptr error = {};
    int64_t failed_part = 0;  // The earliest, so that the error does not depend on timing.
  };

  struct Ahead {
    Origin origin;
    std::mutex mutex;
    std::condition_variable has_work, has_batch;
    std::deque<Slot> slots;
    int64_t next = 0;  // Where the batch after those starts.
    bool is_ending = false;
    std::vector<std::thread> threads;
  };

  BatchPlace place_of(int64_t first) const;
  Result make(int64_t first) const;
  void work_ahead(Ahead& ahead) const;
  Slot* wait_for_work(Ahead& ahead, std::unique_lock<std::mutex>& lock) const;
  // False in the child of a fork, which lacks the threads.
  bool is_ahead() const { return ahead_ != nullptr && ahead_->origin.is_this_process(); }

  LoaderPlan plan_;
  std::shared_ptr<const BatchSource<Result>> source_;
  uint64_t seed_;
  int64_t epoch_;
  Tensor order_;
  std::unique_ptr<Ahead> ahead_;
};

}  // namespace reel::detail
