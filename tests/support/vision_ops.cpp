#include "support/op_table.h"

namespace reel::test {
namespace {

OpRow interpolate_row(const std::string& name, const InterpolateOptions& options,
                      const std::vector<Shapes>& inputs) {
  return {"interpolate_" + name, [=](const Variables& x) { return interpolate(x[0], options); },
          inputs};
}

// The scale is a power of two, so that halves do not round a point into another cell.
OpRow grid_row(const std::string& name, double scale, const GridSampleOptions& options) {
  return {name,
          [=](const Variables& x) { return grid_sample(x[0], x[1] * scale, options); },
          {{{2, 1, 1, 2}, {2, 1, 2, 2}},
           {{1, 2, 2, 3}, {1, 2, 2, 2}},
           {{1, 1, 2, 2, 2}, {1, 1, 1, 3, 3}},
           {{0, 1, 2, 2}, {0, 1, 1, 2}},
           {{1, 1, 2, 2}, {1, 0, 1, 2}}}};
}

}  // namespace

std::vector<OpRow> vision_ops() {
  const std::vector<Shapes> lines{{{1, 2, 7}}, {{5, 1, 3}}, {{0, 2, 2}}};
  const std::vector<Shapes> planes{{{2, 1, 1, 2}}, {{1, 1, 4, 6}}, {{0, 2, 2, 2}}};
  const std::vector<Shapes> volumes{{{1, 1, 2, 3, 2}}};
  const std::vector<double> uneven{1.1, 1.5};
  return {
      interpolate_row("nearest", {{3, 5}}, planes),
      interpolate_row("nearest_scaled", {.scale_factor = {1.7}}, lines),
      interpolate_row("nearest_exact", {{3}, Interpolation::nearest_exact}, lines),
      interpolate_row("linear", {{5}, Interpolation::linear}, lines),
      interpolate_row("linear_aligned", {{1}, Interpolation::linear, true}, lines),
      interpolate_row("bilinear", {{3, 5}, Interpolation::bilinear}, planes),
      interpolate_row("bilinear_scaled", {.mode = Interpolation::bilinear, .scale_factor = uneven},
                      {planes[0]}),
      interpolate_row("bilinear_aligned", {{3, 5}, Interpolation::bilinear, true}, {planes[0]}),
      interpolate_row("bilinear_antialiased", {{3, 5}, Interpolation::bilinear, false, true},
                      {planes[1]}),
      interpolate_row("bicubic", {{3, 5}, Interpolation::bicubic}, planes),
      interpolate_row("bicubic_scaled", {.mode = Interpolation::bicubic, .scale_factor = uneven},
                      {planes[0]}),
      interpolate_row("bicubic_aligned", {{3, 5}, Interpolation::bicubic, true}, {planes[0]}),
      interpolate_row("bicubic_antialiased", {{3, 5}, Interpolation::bicubic, false, true},
                      {planes[1]}),
      interpolate_row("bicubic_everything", {{3, 5}, Interpolation::bicubic, true, true},
                      {planes[0]}),
      interpolate_row("trilinear", {{3, 2, 5}, Interpolation::trilinear}, volumes),
      interpolate_row("area", {{3}, Interpolation::area}, planes),
      grid_row("grid_sample", 0.5, {}),
      grid_row("grid_sample_aligned", 1, {.align_corners = true}),
      grid_row("grid_sample_border", 1, {Interpolation::bilinear, GridPadding::border}),
      grid_row("grid_sample_reflection", 4, {Interpolation::bilinear, GridPadding::reflection}),
      grid_row("grid_sample_reflection_aligned", 4,
               {Interpolation::bilinear, GridPadding::reflection, true}),
      grid_row("grid_sample_nearest", 0.5, {Interpolation::nearest}),
      grid_row("grid_sample_nearest_border", 1,
               {Interpolation::nearest, GridPadding::border, true}),
      {"instance_norm",
       OP(instance_norm(x[0], {}, {}, x[1], x[2])),
       {{{2, 2, 3}, {2}, {2}}, {{1, 3, 2, 4}, {3}, {3}}, {{0, 2, 3}, {2}, {2}}},
       Domain::any,
       1},
      {"conv3d",
       OP(conv3d(x[0], x[1], x[2], {.stride = {1, 2, 1}, .padding = {1, 0, 1}, .groups = 2})),
       {{{1, 2, 1, 3, 2}, {2, 1, 2, 2, 2}, {2}}}},
      {"conv_transpose1d",
       OP(conv_transpose1d(x[0], x[1], x[2],
                           {.stride = 2, .padding = 1, .output_padding = 1, .dilation = 2})),
       {{{2, 2, 3}, {2, 1, 2}, {1}}}},
      {"conv_transpose3d",
       OP(conv_transpose3d(x[0], x[1], x[2], {.stride = {2, 1, 2}, .padding = {0, 1, 1}})),
       {{{1, 1, 2, 2, 2}, {1, 2, 1, 2, 2}, {2}}}},
      {.name = "ctc_loss",
       .function = OP(ctc_loss(log_softmax(x[0], -1), ids({1, 2, 2, 3, 1, 2, 2, 2}),
                               ids({6, 4, 3, 5}), ids({3, 2, 0, 3}))),
       .inputs = {{{6, 4, 4}}},
       .order = 1},
  };
}

}  // namespace reel::test
