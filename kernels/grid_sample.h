#pragma once

#include <reel/backend/internal/visit.h>
#include <reel/kernels/formulas/grid_points.h>
#include <reel/kernels/images.h>
#include <reel/kernels/method.h>

// Images [N, C, ...] with two or three spatial axes, their samples [N, C, ...] at the points of a
// grid [N, ..., 2 or 3], and the two gradients. Images and samples have one float dtype, and the
// grid has what that is computed in.
namespace reel::detail {

struct GridSampling {
  GridSampler sampler;
  /// The weights are differentiated by each coordinate whose bit is set. They are linear in each,
  /// so these are all of the derivatives that are not 0.
  int derived;
  MemoryFormat format;  ///< Of the images and samples that are made.
};

/// Each tensor is gapless and not empty: the grid and the slopes row-major, and the others in a
/// format.
struct GridProblem : GridSampling {
  Tensor images, grid, samples;

  int rank() const { return images.rank() - 2; }
  int64_t channels() const { return images.shape()[1]; }
  /// These two are of one image.
  int64_t pixels() const { return volume(spatial_sizes(images.shape())); }
  int64_t points() const { return volume(spatial_sizes(samples.shape())); }
};

/// Calls `body<T, Rank>()` with the type of its grid, and its count of spatial axes.
void visit_grid(const GridProblem& p, const auto& body) {
  visit_real(p.grid.dtype(), [&]<class T>() {
    p.rank() == 2 ? body.template operator()<T, 2>() : body.template operator()<T, 3>();
  });
}

struct GridMethod {
  const char* name;
  bool (*takes)(const GridProblem& problem);
  /// It gets f16 and bf16 as f32.
  bool needs_wide_floats;
  void (*sample)(const GridProblem& problem);
  void (*spread)(const GridProblem& problem);
  void (*differentiate)(const GridProblem& problem, const Tensor& slopes);
};
template <>
Methods<GridMethod> methods_on(Device device);

/// These three take any strides.
Tensor sample_at_grid(const GridSampling& sampling, const Tensor& images, const Tensor& grid);
/// The transpose: each sample is added to its pixels, in the order of the points.
Tensor spread_from_grid(const GridSampling& sampling, const Tensor& samples, const Tensor& grid);
/// The gradient by the grid of the sum of `samples` times what `sample_at_grid` gives.
Tensor grid_slopes(const GridSampling& sampling, const Tensor& images, const Tensor& grid,
                   const Tensor& samples);

}  // namespace reel::detail
