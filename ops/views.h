#pragma once

#include <cstdint>

#include <reel/autograd/variable.h>

// Ops that rearrange elements of any dtype. Each follows the Tensor method of the same name, and
// like it shares memory with its input.
namespace reel {

Variable reshape(const Variable& x, const Shape& shape);
Variable transpose(const Variable& x, int axis0, int axis1);
Variable slice(const Variable& x, int axis, int64_t begin, int64_t end);
Variable expand(const Variable& x, const Shape& shape);

}  // namespace reel
