#pragma once

#include <cmath>

#include <reel/nn/init.h>
#include <reel/nn/internal/unfilled_weight.h>

namespace reel::detail {

/// A parameter that is uniform within 1 / sqrt(fan), as most of PyTorch's layers start.
inline Variable uniform_for(int64_t fan, const Shape& shape, DType dtype) {
  const double bound = fan == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan));
  return drawn_parameter(shape, dtype,
                         [=] { return nn::init::uniform(shape, -bound, bound, dtype); });
}

}  // namespace reel::detail
