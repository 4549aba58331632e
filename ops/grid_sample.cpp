#include <algorithm>

#include <reel/kernels/grid_sample.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/reduce.h>
#include <reel/ops/resample.h>

namespace reel {
namespace detail {
namespace {

// Samples of images or, transposed, images of samples. Its derivatives are of the same kind.
struct GridSample {
  static constexpr const char* name = "grid_sample";
  GridSampling sampling;
  bool is_transposed = false;

  Tensor forward(const Tensor& x, const Tensor& grid) const {
    return is_transposed ? spread_from_grid(sampling, x, grid) : sample_at_grid(sampling, x, grid);
  }

  static void save(SaveContext& tape) {
    if (tape.needs_grad(1)) tape.save_input(0);
    tape.save_input(1);
  }

  void backward(BackwardContext& pass) const {
    const Variable grid = pass.input(1);
    if (pass.needs_grad(0))
      pass.send(0, run_op(GridSample{sampling, !is_transposed}, pass.grad(), grid));
    if (!pass.needs_grad(1)) return;
    const Variable images = is_transposed ? pass.grad() : pass.input(0);
    const Variable samples = is_transposed ? pass.input(0) : pass.grad();
    if (is_recording()) return pass.send(1, slopes_in_ops(widen(images), grid, widen(samples)));
    pass.send(1, grid_slopes(sampling, images.value(), grid.value(), samples.value()));
  }

  Variable slopes_in_ops(const Variable& images, const Variable& grid,
                         const Variable& samples) const {
    std::vector<Variable> slopes;
    for (int axis = 0; axis < grid.shape()[-1]; ++axis) {
      GridSample derivative{sampling};
      derivative.sampling.derived |= 1 << axis;
      const Variable slope = sum(samples * run_op(derivative, images, grid), 1);
      const bool is_flat = derivative.sampling.derived == sampling.derived;
      slopes.push_back(is_flat ? Variable(Tensor::zeros_like(slope.value())) : slope);
    }
    return stack(slopes, -1);
  }
};

GridSampler sampler_for(const Shape& shape, const GridSampleOptions& options) {
  if (options.mode != Interpolation::bilinear && options.mode != Interpolation::nearest) {
    fail("grid_sample: the mode is number {} of Interpolation; it must be bilinear or nearest",
         static_cast<int>(options.mode));
  }
  const GridPadding padding = options.padding_mode;
  const bool stays_inside = padding == GridPadding::border || padding == GridPadding::reflection;
  if (!stays_inside && padding != GridPadding::zeros)
    fail("grid_sample: {} is not one of the padding modes", static_cast<int>(padding));
  const Triple sizes = spatial_sizes(shape);
  // Past that, f32 cannot tell pixels apart.
  if (volume(sizes) == 0 || std::ranges::max(sizes) > 1 << 24)
    fail("grid_sample: the input is {}; each spatial axis must have from 1 to 2^24 pixels", shape);
  return {{sizes[2], sizes[1], sizes[0]},
          options.align_corners,
          options.mode == Interpolation::nearest,
          stays_inside,
          padding == GridPadding::reflection};
}

}  // namespace
}  // namespace detail

Variable grid_sample(const Variable& x, const Variable& grid, const GridSampleOptions& options) {
  using namespace detail;
  require_floats(GridSample::name, Precision::first, x, grid);
  const int rank = x.rank();
  if ((rank != 4 && rank != 5) || grid.rank() != rank || grid.shape()[0] != x.shape()[0] ||
      grid.shape()[-1] != rank - 2) {
    fail(
        "grid_sample: the input is {} and the grid {}; they must be [N, C, H, W] and "
        "[N, h, w, 2], or [N, C, D, H, W] and [N, d, h, w, 3]",
        x.shape(), grid.shape());
  }
  return run_op(GridSample{{sampler_for(x.shape(), options), 0, format_of(x.value())}}, x,
                widen(grid));
}

}  // namespace reel
