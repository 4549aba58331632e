#pragma once

#include <reel/autograd/variable.h>

// For f32 and f64. Neither overflows, however large the inputs; minus infinity gets probability 0.
namespace reel {

Variable softmax(const Variable& x, int axis);
Variable log_softmax(const Variable& x, int axis);

}  // namespace reel
