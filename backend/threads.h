#pragma once

namespace reel {

/// Sets how many threads a kernel may use, from 1 to 1024, for the whole process. Threads of yours
/// that run kernels at once share that count. Results have the same bits for every count. An idle
/// thread of Reel's stays awake for 2 ms, and gives way to any other that wants its core. A forked
/// child may run ops, and the calling thread does the share of the threads that the fork left
/// behind.
void set_num_threads(int count);

/// Until it is set: `OMP_NUM_THREADS`, or else one for each core, but no more than a container's
/// CPU quota, rounded up. It is at most 1024. From `dist::world()` on, the ranks of a machine share
/// those out.
int num_threads();

namespace detail {
struct MachineShare {
  int processes = 1;  ///< Under the one quota.
  int sharers = 1;    ///< Of this one's cores.
  int cores = 0;      ///< If it has got others since it started.
};

/// Changes that default, for one of several processes.
void share_machine(const MachineShare& share);
}  // namespace detail

}  // namespace reel
