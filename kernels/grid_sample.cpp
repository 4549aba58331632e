#include <reel/kernels/grid_sample.h>

#include <reel/tensor/internal/order.h>

namespace reel::detail {

namespace cpu {
extern const GridMethod kGridByBlocks;
}
namespace gpu {
extern const GridMethod kGridByElements;
}

template <>
Methods<GridMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kGridByElements>;
  }
  return kMethodList<cpu::kGridByBlocks>;
}

namespace {

// Converts to and from what the chosen method works on.
struct GridCall {
  GridCall(const GridSampling& sampling, const Tensor& grid)
      : problem{sampling, {}, grid.contiguous(), {}},
        method(choose_method<GridMethod>(grid.device(), problem)) {}

  DType dtype_for(const Tensor& x) const {
    return method.needs_wide_floats ? widened(x.dtype()) : x.dtype();
  }
  Tensor operand(const Tensor& x) const { return converted(in_a_format(x), dtype_for(x)); }
  Tensor result_like(const Tensor& x, const Shape& shape) const {
    return empty_images(shape, problem.format, dtype_for(x), x.device());
  }
  static Tensor converted(const Tensor& x, DType dtype) {
    return x.dtype() == dtype ? x : copy_in_order(x, dtype);
  }

  GridProblem problem;
  const GridMethod& method;
};

}  // namespace

Tensor sample_at_grid(const GridSampling& sampling, const Tensor& images, const Tensor& grid) {
  Shape shape = images.shape();
  for (int axis = 2; axis < shape.rank(); ++axis) shape[axis] = grid.shape()[axis - 1];
  if (shape.numel() == 0) return Tensor::empty(shape, images.dtype(), images.device());
  GridCall call(sampling, grid);
  call.problem.images = call.operand(images);
  call.problem.samples = call.result_like(images, shape);
  call.method.sample(call.problem);
  return GridCall::converted(call.problem.samples, images.dtype());
}

Tensor spread_from_grid(const GridSampling& sampling, const Tensor& samples, const Tensor& grid) {
  Shape shape = samples.shape();
  for (int i = 0; i < shape.rank() - 2; ++i) shape[-1 - i] = sampling.sampler.sizes[i];
  if (samples.numel() == 0) return Tensor::zeros(shape, samples.dtype(), samples.device());
  GridCall call(sampling, grid);
  call.problem.images = call.result_like(samples, shape);
  call.problem.samples = call.operand(samples);
  call.method.spread(call.problem);
  return GridCall::converted(call.problem.images, samples.dtype());
}

Tensor grid_slopes(const GridSampling& sampling, const Tensor& images, const Tensor& grid,
                   const Tensor& samples) {
  if (samples.numel() == 0 || sampling.sampler.is_nearest) return Tensor::zeros_like(grid);
  GridCall call(sampling, grid);
  call.problem.images = call.operand(images);
  call.problem.samples = call.operand(samples);
  Tensor slopes = Tensor::empty_like(grid);
  call.method.differentiate(call.problem, slopes);
  return slopes;
}

}  // namespace reel::detail
