#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace ops_vision_calls {

using namespace reel;

[[gnu::used]] inline void resampling(const Variable& x, const Variable& grid) {
  for (const Interpolation mode :
       {Interpolation::nearest, Interpolation::linear, Interpolation::bilinear,
        Interpolation::bicubic, Interpolation::trilinear, Interpolation::area,
        Interpolation::nearest_exact}) {
    const InterpolateOptions options{
        .size = {8, 8}, .mode = mode, .align_corners = false, .antialias = true};
    yields<Variable>(interpolate(x, options), interpolate(x, {{8, 8}, mode, false, false}));
  }
  yields<Variable>(interpolate(x, {.size = {8}}), interpolate(x, {.scale_factor = {2}}));
  for (const GridPadding padding :
       {GridPadding::zeros, GridPadding::border, GridPadding::reflection}) {
    const GridSampleOptions options{
        .mode = Interpolation::nearest, .padding_mode = padding, .align_corners = true};
    yields<Variable>(grid_sample(x, grid), grid_sample(x, grid, options));
  }
}

[[gnu::used]] inline void channels(const Variable& x, const Variable& y, Generator& generator) {
  const InstanceNormOptions options{.use_input_stats = false, .momentum = 0.1, .eps = 1e-5};
  yields<Variable>(instance_norm(x), instance_norm(x, y, y, y, y, options));
  yields<Variable>(dropout2d(x), dropout2d(x, 0.1, true, &generator));
}

[[gnu::used]] inline void alignment(const Variable& x, const Tensor& t) {
  const CtcLossOptions options{.blank = 1, .reduction = Reduction::sum, .zero_infinity = true};
  yields<Variable>(ctc_loss(x, t, t, t), ctc_loss(x, t, sum(t, -1), t, options));
}

}  // namespace ops_vision_calls
