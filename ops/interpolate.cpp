#include <algorithm>
#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/kernels/indexing.h>
#include <reel/kernels/resample.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/pool.h>
#include <reel/ops/resample.h>

namespace reel {
namespace detail {
namespace {

constexpr int64_t kLongestResizedAxis = int64_t{1} << 30;

struct Interpolate {
  static constexpr const char* name = "interpolate";
  ScratchVector<Taps> axes;
  MemoryFormat format;

  Tensor forward(const Tensor& x) const { return resample(x, axes, format); }
  void backward(BackwardContext& pass) const {
    Interpolate transposed{{}, format};
    for (const Taps& taps : axes) transposed.axes.push_back(taps.transposed());
    pass.send(0, run_op(std::move(transposed), pass.grad()));
  }
};

bool picks_pixels(Interpolation mode) {
  return mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
}

double linear_filter(double distance) { return std::max(1 - std::abs(distance), 0.0); }

// Keys's, with this slope at a distance of 1.
double cubic_filter(double distance, double slope) {
  const double d = std::abs(distance);
  if (d < 1) return ((slope + 2) * d - (slope + 3)) * d * d + 1;
  return d < 2 ? slope * (d - 1) * (d - 2) * (d - 2) : 0;
}

// How one axis is resized.
struct Resizing {
  int64_t clamped(double pixel) const {
    return static_cast<int64_t>(std::clamp<double>(pixel, 0, sources - 1));
  }

  // In f32, whose rounding decides between two pixels as it does for PyTorch, unless the axis is so
  // long that f32 would skip pixels.
  int64_t nearest_pixel(int64_t result, Interpolation mode) const {
    const double place = result + (mode == Interpolation::nearest_exact ? 0.5 : 0);
    if (std::max(sources, results) > 1 << 22) return clamped(place * scale);
    return clamped(static_cast<float>(place) * static_cast<float>(scale));
  }

  // Past an edge, its pixel repeats.
  void add_interpolated(Taps& taps, int64_t result, bool is_cubic, bool align_corners) const {
    const double place = align_corners ? result * scale : (result + 0.5) * scale - 0.5;
    const int reach = is_cubic ? 2 : 1;
    for (int step = 1 - reach; step <= reach; ++step) {
      const double pixel = std::floor(place) + step;
      taps.add(clamped(pixel),
               is_cubic ? cubic_filter(pixel - place, -0.75) : linear_filter(pixel - place));
    }
  }

  // The pixels within the image share the whole weight.
  void add_antialiased(Taps& taps, int64_t result, bool is_cubic) const {
    const double place = (result + 0.5) * scale - 0.5;
    const double stretch = std::max(scale, 1.0);
    const double reach = (is_cubic ? 2 : 1) * stretch;
    double total = 0;
    for (int64_t pixel = clamped(place - reach); pixel <= clamped(place + reach); ++pixel) {
      const double distance = (pixel - place) / stretch;
      const double weight = is_cubic ? cubic_filter(distance, -0.5) : linear_filter(distance);
      taps.add(pixel, weight);
      total += weight;
    }
    for (Tap& tap : std::span(taps.list).subspan(taps.starts.back())) tap.weight /= total;
  }

  Taps taps(const InterpolateOptions& options) const {
    const bool is_cubic = options.mode == Interpolation::bicubic;
    Taps taps{sources};
    for (int64_t result = 0; result < results; ++result) {
      if (picks_pixels(options.mode)) {
        taps.add(nearest_pixel(result, options.mode), 1);
      } else if (results == sources && (options.antialias || !is_cubic)) {
        taps.add(result, 1);  // Whatever the scale, as in PyTorch.
      } else if (options.antialias) {
        add_antialiased(taps, result, is_cubic);
      } else {
        add_interpolated(taps, result, is_cubic, options.align_corners);
      }
      taps.end_result();
    }
    return taps;
  }

  int64_t sources, results;
  double scale;  // Pixels from one result to the next.
};

void require_interpolation(const Shape& shape, const InterpolateOptions& options) {
  const int rank = shape.rank() - 2;
  if (rank < 1 || rank > 3)
    fail("interpolate: the input is {}; it must be [N, C] and one to three more axes", shape);
  const auto require_rank = [&](const char* mode, int wanted, const char* axes) {
    if (rank != wanted)
      fail("interpolate: the input is {}; for {} it must be [N, C, {}]", shape, mode, axes);
  };
  switch (options.mode) {
    case Interpolation::linear: return require_rank("linear", 1, "L");
    case Interpolation::bilinear: return require_rank("bilinear", 2, "H, W");
    case Interpolation::bicubic: return require_rank("bicubic", 2, "H, W");
    case Interpolation::trilinear: return require_rank("trilinear", 3, "D, H, W");
    case Interpolation::nearest:
    case Interpolation::nearest_exact:
    case Interpolation::area:
      if (!options.align_corners && !options.antialias) return;
      fail("interpolate: {} is set; it needs a linear or cubic mode",
           options.antialias ? "antialias" : "align_corners");
  }
  fail("interpolate: {} is not one of the modes", static_cast<int>(options.mode));
}

Resizing resizing_of(const Shape& shape, int axis, const InterpolateOptions& options) {
  const int64_t count = std::ssize(options.size) + std::ssize(options.scale_factor);
  if (options.size.empty() == options.scale_factor.empty() ||
      (count != 1 && count != shape.rank() - 2)) {
    fail(
        "interpolate: got {} sizes and {} scale factors for the input {}; give one of the two, "
        "with one number or one for each spatial axis",
        options.size.size(), options.scale_factor.size(), shape);
  }
  const int i = count == 1 ? 0 : axis - 2;
  const auto sources = static_cast<double>(shape[axis]);
  const bool has_size = !options.size.empty();
  const double results = has_size ? static_cast<double>(options.size[i])
                                  : std::floor(sources * options.scale_factor[i]);
  for (const double size : {sources, results}) {
    if (size >= 1 && size <= kLongestResizedAxis) continue;
    fail("interpolate: axis {} of {} would go from {} to {}; both must be from 1 to 2^30", axis,
         shape, sources, results);
  }
  double scale = has_size ? sources / results : 1 / options.scale_factor[i];
  if (options.align_corners) scale = results == 1 ? 0 : (sources - 1) / (results - 1);
  return {shape[axis], static_cast<int64_t>(results), scale};
}

Variable averaged_to(const Variable& x, const Shape& shape) {
  if (x.shape().part(2, x.rank()).numel() > INT32_MAX)
    fail("interpolate: the input is {}; for area a channel has under 2^31 pixels", x.shape());
  if (shape.rank() == 3) return adaptive_avg_pool1d(x, shape[2]);
  if (shape.rank() == 4) return adaptive_avg_pool2d(x, {shape[2], shape[3]});
  return adaptive_avg_pool3d(x, {shape[2], shape[3], shape[4]});
}

// The nearest modes, for integers and masks.
struct PickPixels {
  static constexpr const char* name = "interpolate";
  std::span<const Taps> axes;

  Tensor forward(Tensor x) const {
    for (int axis = 2; axis < x.rank(); ++axis) {
      const Taps& taps = axes[axis - 2];
      const Tensor pixels = Tensor::empty({taps.results()}, DType::i64, Device::cpu());
      std::ranges::transform(taps.list, pixels.output_data<int64_t>(), &Tap::source);
      x = pick_along(x, axis, pixels);
    }
    return x;
  }
  static void backward(BackwardContext& /*pass*/) {}
};

}  // namespace
}  // namespace detail

Variable interpolate(const Variable& x, const InterpolateOptions& options) {
  using namespace detail;
  require_dense(Interpolate::name, x);
  require_interpolation(x.shape(), options);
  if (!picks_pixels(options.mode)) require_float(Interpolate::name, x.value());
  ScratchVector<Resizing> resizings;
  Shape shape = x.shape();
  for (int axis = 2; axis < x.rank(); ++axis)
    shape[axis] = resizings.emplace_back(resizing_of(x.shape(), axis, options)).results;
  shape.numel();  // It throws for a result that is too large, before any table is made.
  if (options.mode == Interpolation::area) return averaged_to(x, shape);
  ScratchVector<Taps> axes;
  for (const Resizing& resizing : resizings) axes.push_back(resizing.taps(options));
  if (!is_floating(x.dtype())) return run_op(PickPixels{axes}, x);
  return run_op(Interpolate{std::move(axes), format_of(x.value())}, x);
}

}  // namespace reel
