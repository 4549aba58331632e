#include <reel/kernels/rotations.h>

#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail {

namespace cpu {
extern const RotationMethod kRotationByRows;
}
namespace gpu {
extern const RotationMethod kRotationByPairs;
}

template <>
Methods<RotationMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kRotationByPairs>;
  }
  return kMethodList<cpu::kRotationByRows>;
}

Tensor rotated(const Tensor& x, const Rotation& rotation) {
  const AxisOrder order = AxisOrder::of(x);
  if (x.strides().back() != 1 || order[x.rank() - 1] != x.rank() - 1)
    return rotated(x.clone(), rotation);
  const int64_t pairs = rotation.sines.shape()[-1];
  const int64_t width = x.shape()[-1];
  const auto for_rows = [&](const Tensor& table) {
    return order.arrange(table.expand(resized(x.shape(), -1, pairs)));
  };
  Tensor result = empty_in(order, x.shape(), x.dtype(), x.device());
  const RotationProblem problem{{for_rows(rotation.cosines), for_rows(rotation.sines),
                                 rotation.is_interleaved, rotation.is_backwards},
                                order.arrange(x),
                                order.arrange(result)};
  choose_method<RotationMethod>(x.device(), problem).run(problem);
  if (2 * pairs < width)
    result.slice(-1, 2 * pairs, width).copy_from(x.slice(-1, 2 * pairs, width));
  return result;
}

}  // namespace reel::detail
