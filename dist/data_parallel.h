#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <reel/base/named.h>
#include <reel/dist/communicator.h>
#include <reel/nn/module.h>

namespace reel::dist {

/// For a DataParallel that is given a list of parameters.
struct DataParallelOptions {
  /// They take rank 0's values at the start, and after each pass that is averaged. So do those of
  /// the modules that have the parameters, without being listed.
  std::vector<Variable> buffers = {};
  /// Gradients travel in buckets of one dtype, from the last parameter's to the first's. Nothing is
  /// left to overlap with the bucket that goes last, so that one is small.
  int64_t bucket_bytes = 25 << 20, last_bucket_bytes = 1 << 20;
};

/// While it lives, each backward pass that reaches one of the parameters ends with their stored
/// gradients averaged over the ranks. Any optimizer then takes the same step on all of them. A step
/// whose gradients no pass has averaged, such as those of `grad`, first averages them itself.
///
/// If the ranks' parameters come to differ, the next pass or shared save throws on all, and names
/// the cause.
///
/// A gradient that only some ranks have counts as zero on the others, and one that none has stays
/// absent. The means have no graph. If a pass throws on one rank after it has reached a parameter,
/// it throws on all, and leaves their own gradients.
class DataParallel {
 public:
  /// Gives all ranks rank 0's values. Throws on all if their names, shapes or dtypes differ.
  [[nodiscard]] DataParallel(const Communicator& communicator, std::vector<Variable> params,
                             const DataParallelOptions& options = {},
                             detail::Statement&& statement = {});
  /// With its parameters and its buffers.
  [[nodiscard]] DataParallel(const Communicator& communicator, const nn::Module& module,
                             detail::Statement&& statement = {});
  DataParallel(DataParallel&& other) noexcept;
  DataParallel& operator=(DataParallel&& other) noexcept;
  ~DataParallel();

  class NoSync;
  /// While the result lives, gradients pile up on each rank. The next pass or step averages their
  /// total.
  [[nodiscard]] NoSync no_sync(detail::Statement&& statement = {});

  /// Does now what the end of a pass does. It is for a rank that has no pass while the others do,
  /// and that needs the means before its step.
  void average();

  /// Adding it to a checkpoint makes all ranks save and load that together.
  void list_state(State& state) const;

 private:
  class Impl;
  Impl& impl() const;

  detail::Named named_;
  std::shared_ptr<Impl> impl_;
};

/// What `DataParallel::no_sync` returns. Its end averages nothing by itself.
class DataParallel::NoSync {
 public:
  NoSync(const NoSync&) = delete;
  NoSync& operator=(const NoSync&) = delete;
  NoSync(NoSync&& other) noexcept = default;
  ~NoSync();

 private:
  friend DataParallel;
  NoSync(std::shared_ptr<Impl> impl, detail::Statement& statement);

  detail::Named named_;
  std::shared_ptr<Impl> impl_;
};

/// Gives its buffers, such as running means, rank 0's values. Steps and shared saves do so too.
void broadcast_buffers(const Communicator& communicator, const nn::Module& module);

}  // namespace reel::dist
