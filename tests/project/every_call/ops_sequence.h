#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace sequence_op_calls {

using namespace reel;

[[gnu::used]] inline void rotations(const Variable& x, const Tensor& numbers) {
  const RotaryOptions options{.offset = 3,
                              .positions = numbers,
                              .axis = 1,
                              .base = 5e5,
                              .interleaved = true,
                              .width = 4,
                              .frequencies = numbers};
  yields<Variable>(rotary_embedding(x), rotary_embedding(x, options));
}

}  // namespace sequence_op_calls
