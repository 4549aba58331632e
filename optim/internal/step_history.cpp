#include <reel/optim/internal/step_history.h>

#include <algorithm>

#include <reel/backend/cpu/float_mode.h>
#include <reel/base/internal/integers.h>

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

std::vector<Drift> StepHistory::contents() const {
  std::vector<Drift> all(to_end_of_block_.begin(), to_end_of_block_.begin() + now_);
  all.insert(all.end(), after_block_.begin(), after_block_.begin() + ceil_div(now_, kBlock));
  return all;
}

bool StepHistory::set_contents(std::span<const Drift> contents) {
  const int64_t blocks = ceil_div(std::ssize(contents), kBlock + 1);
  const int64_t steps = std::ssize(contents) - blocks;
  if (steps == 0 || steps >= std::ssize(to_end_of_block_) || ceil_div(steps, kBlock) != blocks)
    return false;
  std::ranges::copy(contents.first(steps), to_end_of_block_.begin());
  std::ranges::copy(contents.last(blocks), after_block_.begin());
  now_ = static_cast<Time>(steps);
  return true;
}

}  // namespace reel::detail
