#pragma once

#include <cstdint>
#include <vector>

#include <reel/autograd/variable.h>

// Images at another resolution, or at points of your choice. A result is channels-last if x is. A
// pixel whose weight is 0 counts for nothing, even if it is infinite or NaN.
namespace reel {

/// How a value between pixels is found.
enum class Interpolation {
  nearest,        ///< Result i is pixel floor(i * scale). It takes any dtype.
  linear,         ///< For [N, C, L].
  bilinear,       ///< For [N, C, H, W].
  bicubic,        ///< Likewise. It may overshoot.
  trilinear,      ///< For [N, C, D, H, W].
  area,           ///< An adaptive average pool.
  nearest_exact,  ///< The pixel under the result's center, as in PIL. It takes any dtype.
};

/// Give either `size` or `scale_factor`, with one number or one for each spatial axis.
struct InterpolateOptions {
  std::vector<int64_t> size = {};
  Interpolation mode = Interpolation::nearest;  ///< It must suit the number of axes.
  /// The centers of the corner pixels stay in place, and not the image's edges. It and `antialias`
  /// are for the linear and cubic modes.
  bool align_corners = false;
  bool antialias = false;  ///< Widens the filter where an axis shrinks, as PIL does.
  /// Sizes are rounded down, while positions follow the factor itself.
  std::vector<double> scale_factor = {};
};

/// Resizes floats [N, C, ...] with one to three spatial axes, each of 1 to 2^30 pixels. The result
/// is always a copy.
Variable interpolate(const Variable& x, const InterpolateOptions& options);

/// What `grid_sample` finds outside the image: 0, the nearest edge, or the image in a mirror.
enum class GridPadding { zeros, border, reflection };

/// For `grid_sample`.
struct GridSampleOptions {
  /// `bilinear`, which is linear along each axis of a volume too, or `nearest`.
  Interpolation mode = Interpolation::bilinear;
  GridPadding padding_mode = GridPadding::zeros;  ///< For pixels outside the image.
  /// -1 and 1 are the centers of the corner pixels, and not the image's edges.
  bool align_corners = false;
};

/// Floats [N, C, H, W] at the points of a grid [N, h, w, 2], which gives [N, C, h, w]. Likewise for
/// [N, C, D, H, W] and [N, d, h, w, 3]. A point is (x, y) or (x, y, z), from the last axis
/// backwards, and the image spans -1 to 1. One that is NaN gives NaN. The grid may be f32 where x
/// is f16 or bf16.
Variable grid_sample(const Variable& x, const Variable& grid,
                     const GridSampleOptions& options = {});

}  // namespace reel
