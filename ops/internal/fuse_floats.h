#pragma once

#include <reel/ops/fuse.h>
#include <reel/ops/internal/composite.h>

namespace reel::detail {

/// An op of that name, which is a formula of dense floats that broadcast.
template <class Formula, std::same_as<Variable>... Inputs>
Variable fuse_floats(const char* op, Precision precision, const Formula& formula,
                     const Inputs&... inputs) {
  const DType dtype = require_floats(op, precision, inputs...);
  Shape shape;
  ((shape = broadcast(shape, inputs.shape(), op)), ...);
  return Fused([&](auto... x) { return formula(cast(x, dtype)...); }, op)(inputs...);
}

}  // namespace reel::detail
