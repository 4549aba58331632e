#include <reel/backend/threads.h>

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <reel/backend/cpu/kernel_thread.h>
#include <reel/backend/internal/cpu_quota.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace {

constinit std::atomic<int> chosen_count = 0, default_count = 0;  // 0 until there is one.

int default_for(int cores, int processes) {
  const char* from_environment = std::getenv("OMP_NUM_THREADS");
  std::optional<int> quota = detail::cpu_quota();
  if (quota) quota = std::max(1, *quota / processes);
  return detail::default_thread_count(cores, from_environment, quota);
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > detail::kMostCpuThreads) {
    detail::fail("set_num_threads: the count is {}; it must be from 1 to {}", count,
                 detail::kMostCpuThreads);
  }
  chosen_count.store(count, std::memory_order_relaxed);
}

int num_threads() {
  if (const int chosen = chosen_count.load(std::memory_order_relaxed)) return chosen;
  if (const int known = default_count.load(std::memory_order_relaxed)) return known;
  return default_count = default_for(omp_get_max_threads(), 1);
}

void detail::share_machine(int own_cores, int processes) {
  if (std::getenv("OMP_NUM_THREADS") == nullptr) default_count = default_for(own_cores, processes);
}

}  // namespace reel
