#pragma once

#include <reel/autograd/state.h>

namespace reel::detail {

/// A parameter's stored gradient, if no step has used it yet, as between two micro-batches. A load
/// of a file that has none clears it.
void list_pending_gradient(State& state, const Variable& param, bool is_pending);

}  // namespace reel::detail
