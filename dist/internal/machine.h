#pragma once

#include <reel/dist/internal/link.h>

namespace reel::detail {

/// Gives each rank of a machine its part of the cores, as its default number of threads. Open MPI
/// binds up to two ranks to one core each unless told otherwise, and this undoes that. All call it.
void share_out_cores(Link& link);

}  // namespace reel::detail
