#include <reel/backend/cpu/parallel.h>

#include <omp.h>

#include <atomic>
#include <exception>

#include <reel/backend/cpu/callers.h>
#include <reel/backend/threads.h>
#include <reel/base/internal/at_exit.h>

namespace reel::detail {
namespace {

// One parallel region. OpenMP already orders memory at its start and end, but inside a library that
// the thread sanitizer cannot see; `handover_` repeats that order in plain sight.
class Region {
 public:
  Region(int64_t count, int64_t max_parts, FunctionRef<void(int64_t, int64_t)> body)
      : count_(count), max_parts_(max_parts), body_(body) {}

  void run(int threads) {
    handover_.store(0, std::memory_order_release);
    fork_and_join(threads);
    static_cast<void>(handover_.load(std::memory_order_acquire));
    if (error_) std::rethrow_exception(error_);
  }

 private:
  [[gnu::no_sanitize_thread]] void fork_and_join(int threads) {
#pragma omp parallel num_threads(threads)
    run_part(omp_get_thread_num(), omp_get_num_threads());
  }

  [[gnu::noinline]] void run_part(int64_t part, int64_t threads) noexcept {
    static_cast<void>(handover_.load(std::memory_order_acquire));
    const int64_t parts = std::min(threads, max_parts_);
    const auto start = [&](int64_t i) { return count_ / parts * i + std::min(i, count_ % parts); };
    try {
      if (part < parts) body_(start(part), start(part + 1));
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    handover_.fetch_add(1, std::memory_order_release);
  }

  int64_t count_;
  int64_t max_parts_;
  FunctionRef<void(int64_t, int64_t)> body_;
  std::atomic<int> handover_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

}  // namespace

constinit thread_local bool stays_on_this_thread = false;

void run_on_threads(int64_t count, int64_t max_parts, FunctionRef<void(int64_t, int64_t)> body) {
  const int threads = num_threads();
  if (threads == 1 || stays_on_this_thread || omp_in_parallel() != 0) return body(0, count);
  // Each caller has a team of its own, and teams that outnumber the cores wait on each other.
  static constinit Callers callers;
  const int share = threads / callers.enter();
  const AtExit leave([] { callers.leave(); });
  if (share <= 1) {
    const SerialScope counted_once;  // The body may hold further loops.
    return body(0, count);
  }
  // Always the whole share: libgomp ends and restarts threads when the team's size changes.
  Region(count, max_parts, body).run(share);
}

}  // namespace reel::detail
