#pragma once

namespace reel {

/// Sets how many threads a kernel may use, from 1 to 1024, for the whole process. Threads of yours
/// that run kernels at once share that count. Results have the same bits for every count.
void set_num_threads(int count);

/// Until it is set: `OMP_NUM_THREADS`, or else one for each core, but no more than a container's
/// CPU quota, rounded up. It is at most 1024. From `dist::world()` on, the ranks of a machine share
/// those out.
int num_threads();

namespace detail {
/// Changes that default, for one of several processes under the one quota.
void share_machine(int own_cores, int processes);
}  // namespace detail

}  // namespace reel
