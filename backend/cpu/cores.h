#pragma once

// Where threads run. Only Linux lets a program see or choose that.
namespace reel::detail {

/// How many cores the first thread may use.
int cores_of_process() noexcept;

/// Negative if the system does not tell.
int current_core() noexcept;

/// Moves to another core that this thread may use, and stays free to come back.
void leave_core(int core) noexcept;

/// A new thread inherits its maker's cores, which may be just one. This gives it those of the first
/// thread, and all of OpenMP's places, since OMP_PROC_BIND ties that thread to one of them.
void use_all_cores_of_process() noexcept;

}  // namespace reel::detail
