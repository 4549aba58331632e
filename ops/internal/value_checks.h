#pragma once

#include <reel/base/internal/fail.h>
#include <reel/ops/reduce.h>

namespace reel::detail {

/// Throws for the first element of x at which the mask does not hold. It waits for a GPU.
inline void require_each(const char* op, const char* item, const Variable& x, const Tensor& is_good,
                         const char* rule) {
  if (all(is_good).item<bool>()) return;
  const auto position = argmin(is_good).item<int64_t>();
  const Tensor element = x.value().reshape({-1}).slice(0, position, position + 1);
  fail("{}: the {} at position {} is {}; it must be {}", op, item, position, element.item(), rule);
}

}  // namespace reel::detail
