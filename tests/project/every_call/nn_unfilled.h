#pragma once

#include <reel/reel.h>

namespace nn_unfilled_calls {

using namespace reel;

[[gnu::used]] inline void late_weights() {
  nn::Linear model = nn::unfilled([] { return nn::Linear(2, 3); });
  nn::draw_unfilled(model);
}

}  // namespace nn_unfilled_calls
