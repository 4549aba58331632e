#pragma once

#include <reel/autograd/variable.h>

// For floats. Neither overflows, however large the inputs; minus infinity gets probability 0.
// A row of nothing else gives NaN, and if it is then masked, a gradient of 0.
namespace reel {

/// exp(x) over its sum along the axis.
Variable softmax(const Variable& x, int axis);
/// Its log, which stays accurate where the probability would round to 0.
Variable log_softmax(const Variable& x, int axis);

}  // namespace reel
