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
/// StepInBackward is refused, since the means come only at the end of the pass.
///
/// If the ranks' parameters come to differ, the next pass or shared save throws on all, and names
/// the cause. So do all later ones, until you `broadcast` the weights or load a checkpoint. The
/// check costs one read of the weights, or of the rows that a sparse gradient lists. A rank that
/// catches an error of its own code and goes on has its next batch averaged with the others'
/// present one.
///
/// A gradient that only some ranks have counts as zero on the others, and one that none has stays
/// absent. The means have no graph. If a pass throws on one rank after it has reached a parameter,
/// it throws on all, and leaves their own gradients.
///
/// Your own hooks see each rank's gradient before the mean. Sparse gradients travel as rows. A
/// thread averages each bucket during the pass, unless you started MPI without MPI_THREAD_MULTIPLE.
/// Each of N ranks sends 2 (N - 1) / N times the bytes of the dense gradients. They are added in
/// rank order, and so give the bits of a ShardedOptimizer.
///
/// Between GPUs, NCCL sums a flat copy of each bucket on a side stream, and a warm step does not
/// wait for the card. That is compiled, not run. It differs in these ways:
///
/// - NCCL chooses the order of adding. All ranks get the same bits, but from three ranks on those
///   depend on the buckets' sizes. They repeat on the same cards, links, NCCL and settings; with
///   NVLink switches, set NCCL_NVLS_ENABLE=0 for that.
/// - f16 and bf16 travel in f32. Until the pass ends, the copies take the gradients' size in f32.
/// - A bucket goes after the pass, and waits for the card, if it has a sparse gradient or its
///   parameters are on another device or not frozen alike on all ranks. No bucket overlaps the
///   first pass, or the rest of one in which a hook uses the communicator or another DataParallel
///   is reached.
/// - A pass waits to compare the weights after a parameter's first update, a write outside a step,
///   a gradient that is sparse or was changed after the mean, a clip or regularizer of your own, or
///   a step whose settings differed between ranks. Any other drift is found a few steps late, and
///   always by a shared save.
/// - If one card meets an error, such as an id out of range, the means are NaN on all ranks, so all
///   drop those steps. They may throw at different steps, and their weights stay equal.
/// - If a link breaks or a sum outlasts the timeout, the means are NaN and buffers may hold
///   anything. The next call throws with the cause.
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
