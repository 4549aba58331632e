#pragma once

// Where the calling thread runs. These do nothing on systems other than Linux.
namespace reel::detail {

/// Negative if the system does not tell.
int current_core() noexcept;

/// Moves to another core that this thread may use, and stays free to come back.
void leave_core(int core) noexcept;

/// With OMP_PROC_BIND, OpenMP ties the first thread to one place, and a new thread inherits that.
/// This lets it use them all.
void use_all_openmp_places() noexcept;

}  // namespace reel::detail
