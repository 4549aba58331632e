#include <reel/backend/threads.h>

#include <omp.h>

#include <atomic>
#include <cstdlib>

#include <reel/backend/cpu/kernel_thread.h>
#include <reel/backend/internal/cpu_quota.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace {

std::atomic<int>& thread_count() {
  static std::atomic<int> count = detail::default_thread_count(
      omp_get_max_threads(), std::getenv("OMP_NUM_THREADS"), detail::cpu_quota());
  return count;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > detail::kMostCpuThreads) {
    detail::fail("set_num_threads: the count is {}; it must be from 1 to {}", count,
                 detail::kMostCpuThreads);
  }
  thread_count().store(count, std::memory_order_relaxed);
}

int num_threads() { return thread_count().load(std::memory_order_relaxed); }

}  // namespace reel
