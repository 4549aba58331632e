#include <reel/dist/internal/machine.h>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include <reel/backend/threads.h>

namespace reel::detail {

#ifdef __linux__

namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

cpu_set_t cores_of(pid_t process) {
  cpu_set_t cores{};
  sched_getaffinity(process, sizeof cores, &cores);
  return cores;
}

// mpirun passes its flags on in these.
bool was_bound_unasked() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  constexpr std::array kChoices{"OMPI_MCA_hwloc_base_binding_policy",
                                "OMPI_MCA_hwloc_base_cpu_set",
                                "OMPI_MCA_hwloc_base_cpu_list",
                                "OMPI_MCA_rmaps_base_mapping_policy",
                                "OMPI_MCA_rmaps_base_cpus_per_proc",
                                "OMPI_MCA_rmaps_rank_file_path",
                                "OMPI_MCA_orte_rankfile"};
  return is_set("OMPI_MCA_orte_bound_at_launch") && std::ranges::none_of(kChoices, is_set);
}

}  // namespace

void share_out_cores(Link& link) {
  const std::string host = host_name();
  const cpu_set_t own = cores_of(getpid());
  const Parcel place{as_bytes(host), as_bytes({reinterpret_cast<const char*>(&own), sizeof own})};
  MachineShare share{.processes = 0, .sharers = 0};
  cpu_set_t used{};
  for (const Parcel& other : link.all_gather("the start of the job", place)) {
    if (as_text(other[0]) != host) continue;
    cpu_set_t cores;
    std::memcpy(&cores, other[1].raw_data(), sizeof cores);
    CPU_OR(&used, &used, &cores);
    CPU_AND(&cores, &cores, &own);
    ++share.processes;
    if (CPU_COUNT(&cores) > 0) ++share.sharers;
  }
  const cpu_set_t offered = cores_of(getppid());
  if (was_bound_unasked() && CPU_COUNT(&offered) > CPU_COUNT(&used) &&
      sched_setaffinity(getpid(), sizeof offered, &offered) == 0) {
    sched_setaffinity(0, sizeof offered, &offered);
    share.sharers = share.processes;
    share.cores = CPU_COUNT(&offered);
  }
  share_machine(share);
}

#else

void share_out_cores(Link& /*link*/) {}

#endif

}  // namespace reel::detail
