#include <reel/optim/internal/step_history.h>

#include <algorithm>

#include <reel/backend/cpu/float_mode.h>

namespace reel::detail {

StepHistory::StepHistory(int64_t wanted_steps)
    : after_block_(std::min(wanted_steps / kBlock + 1, kMostBlocks)),
      to_end_of_block_(after_block_.size() * kBlock) {}

void StepHistory::add(const Drift& step) {
  const FlushDenormals flush;
  const int64_t steps = now_;
  const int64_t open_block = steps / kBlock;
  for (int64_t block = 0; block < open_block; ++block)
    after_block_[block] = after_block_[block].then(step);
  after_block_[open_block] = {};
  for (int64_t time = open_block * kBlock; time < steps; ++time)
    to_end_of_block_[time] = to_end_of_block_[time].then(step);
  to_end_of_block_[now_++] = step;
}

}  // namespace reel::detail
