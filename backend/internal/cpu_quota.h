#pragma once

#include <optional>
#include <string>

namespace reel::detail {

/// How many cores' time this process's cgroups allow it, rounded up: the least over version 1 and
/// 2, and over each group's ancestors. A file that is missing or malformed sets no limit. `root`
/// goes in front of every path.
std::optional<int> cpu_quota(const std::string& root = "");

/// The count in OMP_NUM_THREADS, whose text may be null, or else the cores, cut to the quota. It is
/// never more than `set_num_threads` takes.
int default_thread_count(int cores, const char* omp_num_threads, std::optional<int> quota);

}  // namespace reel::detail
