#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <reel/autograd/variable.h>

// A parameter [height, width] that has `is_distributed` set when a ShardedOptimizer takes it lives
// on the servers alone from then on: row `id` on server `id mod S`. `embedding` and `embedding_bag`
// fetch its rows, so all the ranks that train make each lookup together, with ids of their own. Its
// gradient is sparse. Its own value is a stand-in that reads as NaN, so no other op is of use on
// it.
//
// A lookup fetches each distinct row once. Averages and state dicts cannot take such a table. It
// counts in a global norm, and takes any rule but ScheduleFreeAdamW and those on whole tensors. A
// clip or regularizer of your own must be `elementwise`.
namespace reel::dist {

/// By default, a table starts standard normal.
struct TableOptions {
  double stddev = 1;  ///< Of the normal numbers that it starts with. 0 gives zeros.
  /// A row depends on this and on its id alone. Rank 0's counts, and by default it is drawn from
  /// the stream that `seed` restarts.
  std::optional<uint64_t> seed = {};
  DType dtype = DType::f32;  ///< Any float dtype.
  std::string name = {};     ///< As for `parameter`.
};

/// Such a parameter that is never whole in any process: each server makes its own rows.
Variable table(int64_t height, int64_t width, const TableOptions& options = {});

}  // namespace reel::dist
