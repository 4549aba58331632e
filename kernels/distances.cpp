#include <reel/kernels/distances.h>

namespace reel::detail {

namespace cpu {
extern const DistanceMethod kDistancesByStrips;
}
namespace gpu {
extern const DistanceMethod kDistancesByColumns;
}

template <>
Methods<DistanceMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kDistancesByColumns>;
  }
  return kMethodList<cpu::kDistancesByStrips>;
}

namespace {

Tensor sum_over_differences(const Tensor& left, const Tensor& right, const Tensor& origins) {
  const Shape shape{left.shape()[0], left.shape()[1], right.shape()[2]};
  if (left.numel() == 0 || right.numel() == 0)
    return Tensor::zeros(shape, left.dtype(), left.device());
  Tensor out = Tensor::empty(shape, left.dtype(), left.device());
  const DistanceProblem problem{left.contiguous(), right.contiguous(), origins, out};
  choose_method<DistanceMethod>(out.device(), problem).run(problem);
  return out;
}

}  // namespace

Tensor euclidean_distances(const Tensor& a, const Tensor& b) {
  return sum_over_differences(a, b.transpose(1, 2), {});
}

Tensor weighted_offsets(const Tensor& weights, const Tensor& a, const Tensor& b) {
  return sum_over_differences(weights, b, a.contiguous());
}

}  // namespace reel::detail
