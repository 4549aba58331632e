#include <reel/backend/cpu/parallel.h>

#include <atomic>
#include <exception>
#include <utility>

#include <reel/backend/cpu/callers.h>
#include <reel/backend/cpu/kernel_thread.h>
#include <reel/backend/cpu/openmp.h>
#include <reel/backend/threads.h>

namespace reel::detail {

constinit thread_local bool stays_on_this_thread = false;

void run_on_threads(int64_t count, int64_t max_parts, FunctionRef<void(int64_t, int64_t)> body) {
  const int threads = num_threads();
  if (threads == 1 || stays_on_this_thread || openmp().is_in_region()) return body(0, count);
  const SerialScope for_inner_loops;
  static constinit Callers callers;
  const int64_t wanted = std::min<int64_t>(threads / callers.enter(), max_parts);

  // The same workers in the same order, as far as they are free, find their last data in the cache.
  KernelThread* team = nullptr;
  int64_t parts = 1;
  for (int index = 0; index < threads - 1 && parts < wanted; ++index) {
    KernelThread* worker = KernelThread::hire(index);
    if (worker == nullptr) continue;
    worker->next = std::exchange(team, worker);
    ++parts;
  }

  std::atomic<bool> has_failed = false;
  std::exception_ptr error;
  const auto run_part = [&, count, parts, body](int64_t part) {
    const auto start = [&](int64_t i) { return count / parts * i + std::min(i, count % parts); };
    try {
      body(start(part), start(part + 1));
    } catch (...) {
      if (!has_failed.exchange(true)) error = std::current_exception();
    }
  };
  const KernelThread::Task task = run_part;
  for (KernelThread* worker = team; worker != nullptr; worker = worker->next)
    worker->offer(task, --parts);
  run_part(0);
  while (team != nullptr) std::exchange(team, team->next)->finish();
  callers.leave();
  if (error) std::rethrow_exception(error);
}

}  // namespace reel::detail
