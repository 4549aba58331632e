#pragma once

// Ops that pick and join parts of dense variables of any dtype. Their results are copies.

#include <vector>

#include <reel/autograd/variable.h>

namespace reel {

/// One part or more, with the same dtype and the same sizes along the other axes.
Variable concat(const std::vector<Variable>& parts, int axis);

/// The positions `indices` along an axis. They are a vector of integers, and may repeat.
Variable index_select(const Variable& x, int axis, const Tensor& indices);

}  // namespace reel
