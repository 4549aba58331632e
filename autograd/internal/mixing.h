#pragma once

#include <reel/autograd/autocast.h>
#include <reel/backend/internal/visit.h>

namespace reel::detail {

/// Whether this thread's `Autocast` lets these meet in one op: floats that are computed alike.
inline bool autocast_mixes(DType a, DType b) {
  return autocast_dtype() != DType::f32 && is_floating(a) && is_floating(b) &&
         widened(a) == widened(b);
}

}  // namespace reel::detail
