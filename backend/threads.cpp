#include <reel/backend/threads.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <reel/backend/cpu/cores.h>
#include <reel/backend/cpu/kernel_thread.h>
#include <reel/backend/cpu/openmp.h>
#include <reel/backend/internal/cpu_quota.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace {

constinit std::atomic<int> chosen_count = 0, default_count = 0;  // 0 until there is one.

int default_for(const detail::MachineShare& share) {
  const auto part = [](int count, int parts) { return std::max(1, count / std::max(1, parts)); };
  const char* setting = std::getenv("OMP_NUM_THREADS");
  // OpenMP has counted the cores before OMP_PROC_BIND tied the first thread to one of them.
  const auto openmp_count = detail::openmp().max_threads;
  int count = openmp_count != nullptr ? openmp_count() : detail::cores_of_process();
  if (setting == nullptr) count = part(share.cores > 0 ? share.cores : count, share.sharers);
  std::optional<int> quota = detail::cpu_quota();
  if (quota) quota = part(*quota, share.processes);
  return detail::default_thread_count(count, setting, quota);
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
  return default_count = default_for({});
}

void detail::share_machine(const MachineShare& share) { default_count = default_for(share); }

}  // namespace reel
