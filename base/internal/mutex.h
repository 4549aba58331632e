#pragma once

#include <mutex>

// A child of `fork` has just one thread, so a lock that another held would stay held there. So a
// fork waits for a moment at which no other thread holds any of these.
namespace reel::detail {

/// A lock that many threads can hold at once, and that keeps out nothing but a fork.
struct ForkLock {
  static void lock() noexcept;
  static void unlock() noexcept;
};

/// The library's mutex. Whoever holds one must not wait for a thread that may fork.
class Mutex {
 public:
  void lock() {
    ForkLock::lock();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkLock::unlock();
  }

 private:
  std::mutex mutex_;
};

/// Tells whether this process is the one that made it, and so has the threads that it had then.
class Origin {
 public:
  Origin() noexcept;
  bool is_this_process() const noexcept;

 private:
  int generation_;
};

}  // namespace reel::detail
