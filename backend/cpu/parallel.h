#pragma once

#include <algorithm>
#include <cstdint>

#include <reel/base/function_ref.h>
#include <reel/base/scoped_value.h>

namespace reel::detail {

/// The least work that pays for a second thread, in elements of a cheap element-wise op.
inline constexpr int64_t kGrain = 32768;

/// The grain for items that each cost as much as `elements` elements.
constexpr int64_t grain_for(int64_t elements) {
  return std::max<int64_t>(1, kGrain / std::max<int64_t>(1, elements));
}

extern constinit thread_local bool stays_on_this_thread;

/// While it lives, this thread's kernels start no team of their own.
class SerialScope {
  ScopedValue<bool> scope_{stays_on_this_thread, true};
};

void run_on_threads(int64_t count, int64_t max_parts, FunctionRef<void(int64_t, int64_t)> body);

/// Cuts [0, count) into one range for each thread, of at least `grain` items, and calls
/// `body(begin, end)` on each. The cuts depend on the thread count, so what an item computes must
/// not depend on the range that it is in. The ranges need not run at once. Inside another
/// such loop, or an OpenMP region, it runs on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count >= 2 * grain) return run_on_threads(count, count / grain, body);
  if (count > 0) body(int64_t{0}, count);
}

}  // namespace reel::detail
