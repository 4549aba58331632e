#include <reel/backend/cpu/cores.h>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <thread>

#include <reel/backend/cpu/openmp.h>

namespace reel::detail {

int cores_of_process() noexcept {
#ifdef __linux__
  if (cpu_set_t cores; sched_getaffinity(getpid(), sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

#ifdef __linux__

int current_core() noexcept { return sched_getcpu(); }

void leave_core(int core) noexcept {
  cpu_set_t allowed;
  if (core < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

void use_all_cores_of_process() noexcept {
  cpu_set_t cores{};
  sched_getaffinity(getpid(), sizeof(cores), &cores);
  std::array<int, CPU_SETSIZE> ids;
  const int places = openmp().num_places == nullptr ? 0 : openmp().num_places();
  for (int place = 0; place < places; ++place) {
    const int count = openmp().place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    openmp().place_proc_ids(place, ids.data());
    for (const int id : std::span(ids).first(count)) CPU_SET(id, &cores);
  }
  if (CPU_COUNT(&cores) > 0) sched_setaffinity(0, sizeof(cores), &cores);
}

#else

int current_core() noexcept { return -1; }
void leave_core(int /*core*/) noexcept {}
void use_all_cores_of_process() noexcept {}

#endif

}  // namespace reel::detail
