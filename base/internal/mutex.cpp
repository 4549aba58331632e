#include <reel/base/internal/mutex.h>

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <thread>

namespace reel::detail {
namespace {

constexpr int kDuringAFork = INT_MIN / 2;

constinit std::atomic<int> threads_with_locks = 0;  // Plus kDuringAFork, during one.
constinit std::atomic<int> waiting_forks = 0;
constinit thread_local int locks_of_this_thread = 0;
constinit int forks_behind_this_process = 0;

// Not for ever, since a thread that holds a lock may be waiting for this one.
void give_way_to_forks() {
  using namespace std::chrono_literals;
  const auto end = std::chrono::steady_clock::now() + 250ms;
  while (waiting_forks > 0 && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(50us);
}

void before_fork() {
  ++waiting_forks;
  const int own = locks_of_this_thread++ > 0 ? 1 : 0;
  for (int seen = own; !threads_with_locks.compare_exchange_weak(seen, 1 + kDuringAFork);) {
    seen = own;
    std::this_thread::yield();
  }
}

void after_fork_in_parent() {
  threads_with_locks -= kDuringAFork;
  --waiting_forks;
  ForkLock::unlock();
}

void after_fork_in_child() {
  ++forks_behind_this_process;
  threads_with_locks = 1;
  waiting_forks = 0;
  ForkLock::unlock();
}

[[maybe_unused]] const int kForksAreWatched =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

void ForkLock::lock() noexcept {
  if (locks_of_this_thread++ > 0) return;
  if (waiting_forks.load(std::memory_order_relaxed) > 0) give_way_to_forks();
  while (threads_with_locks++ < 0) {
    --threads_with_locks;
    std::this_thread::yield();
  }
}

void ForkLock::unlock() noexcept {
  if (--locks_of_this_thread == 0) --threads_with_locks;
}

Origin::Origin() noexcept : generation_(forks_behind_this_process) {}

bool Origin::is_this_process() const noexcept { return generation_ == forks_behind_this_process; }

}  // namespace reel::detail
