#pragma once

namespace reel {

/// Sets how many threads a kernel may use, from 1 to 1024, for the whole process. Results have the
/// same bits for every count.
void set_num_threads(int count);

/// Until it is set, OpenMP's default: `OMP_NUM_THREADS`, or else one for each core.
int num_threads();

}  // namespace reel
