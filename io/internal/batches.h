#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include <reel/base/internal/mutex.h>
#include <reel/io/data_loader.h>

namespace reel::detail {

/// Where the batch that starts at this sample ends: there too, if no batch is left.
int64_t batch_end(int64_t first, int64_t samples, const io::LoaderOptions& options);

/// One epoch's batches, each a function of where it starts. With `prefetch`, a thread makes the
/// next few ahead of time.
class Batches {
 public:
  Batches(io::Batch all, io::LoaderOptions options, uint64_t seed, int64_t epoch, int64_t first);
  Batches(const Batches&) = delete;
  Batches& operator=(const Batches&) = delete;
  ~Batches();

  io::Batch take(int64_t first);

 private:
  struct Made {
    int64_t first;
    io::Batch batch;
    std::exception_ptr error;
  };

  struct Ahead {
    Origin origin;
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Made> ready;
    int64_t next = 0;  // What the thread is making, or is about to.
    bool is_ending = false;
    std::thread thread;
  };

  io::Batch make(int64_t first) const;
  void work_ahead(Ahead& ahead) const;
  // False in the child of a fork, which lacks the thread.
  bool is_ahead() const { return ahead_ != nullptr && ahead_->origin.is_this_process(); }

  io::Batch all_;
  io::LoaderOptions options_;
  uint64_t seed_;
  int64_t epoch_;
  Tensor order_;
  std::unique_ptr<Ahead> ahead_;
};

}  // namespace reel::detail
