#pragma once

#include <atomic>
#include <chrono>

namespace reel::detail {

/// Counts the threads that run kernels at once, so that they can share out the cores. Thread-safe;
/// a race can only misjudge the count for a moment, and results do not depend on it.
class Callers {
 public:
  using Clock = std::chrono::steady_clock;

  /// A caller that is between two kernels still needs its core, so a count stands for this long.
  static constexpr std::chrono::milliseconds kMemory{20};

  /// Returns the most that were lately inside at once, this one included. A lone caller does not
  /// pay for reading the clock.
  int enter(Clock::time_point (*now)() = Clock::now) noexcept {
    const int inside = inside_.fetch_add(1, kUnordered) + 1;
    const int most = most_.load(kUnordered);
    if (inside == 1 && most == 1) return 1;
    const Clock::time_point time = now();
    if (inside < most && time < forgotten_at_.load(kUnordered)) return most;
    forgotten_at_.store(time + kMemory, kUnordered);
    most_.store(inside, kUnordered);
    return inside;
  }

  void leave() noexcept { inside_.fetch_sub(1, kUnordered); }

 private:
  static constexpr std::memory_order kUnordered = std::memory_order_relaxed;

  std::atomic<int> inside_ = 0;
  std::atomic<int> most_ = 1;
  std::atomic<Clock::time_point> forgotten_at_{};
};

}  // namespace reel::detail
