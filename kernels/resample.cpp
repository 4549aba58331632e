#include <reel/kernels/resample.h>

#include <algorithm>
#include <numeric>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail {

namespace cpu {
extern const ResampleMethod kResampleTransposed, kResampleLines;
}
namespace gpu {
extern const ResampleMethod kResamplePacks;
}

template <>
Methods<ResampleMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kResamplePacks>;
  }
  return kMethodList<cpu::kResampleTransposed, cpu::kResampleLines>;
}

bool Taps::is_identity() const {
  if (results() != sources || std::ssize(list) != sources) return false;
  for (int64_t i = 0; i < sources; ++i) {
    if (starts[i] != i || list[i].source != i || list[i].weight != 1) return false;
  }
  return true;
}

Taps Taps::transposed() const {
  Taps other{results(), ScratchVector<int64_t>(sources + 1), ScratchVector<Tap>(list.size())};
  for (const Tap& tap : list) ++other.starts[tap.source];
  std::partial_sum(other.starts.begin(), other.starts.end(), other.starts.begin());
  // Each row fills from its end, which so becomes its start.
  for (int64_t result = results() - 1; result >= 0; --result) {
    for (int64_t i = starts[result]; i < starts[result + 1]; ++i)
      other.list[--other.starts[list[i].source]] = {result, list[i].weight};
  }
  return other;
}

void Taps::add(int64_t source, double weight) {
  if (std::ssize(list) > starts.back() && list.back().source == source) {
    weight += list.back().weight;
    list.pop_back();
  }
  if (weight != 0) list.push_back({source, weight});
}

namespace {

// Those that shrink go first, so nothing on the way is larger than both ends. The last axis is the
// dearest, and has its turn when the image is smallest.
ScratchVector<int> axes_to_resample(std::span<const Taps> axes) {
  ScratchVector<int> turns;
  const auto grows = [&](int axis) { return axes[axis].results() > axes[axis].sources; };
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (!grows(axis) && !axes[axis].is_identity()) turns.push_back(axis);
  }
  for (int axis = static_cast<int>(axes.size()) - 1; axis >= 0; --axis) {
    if (grows(axis)) turns.push_back(axis);
  }
  return turns;
}

}  // namespace

Tensor resample(const Tensor& x, std::span<const Taps> axes, MemoryFormat format) {
  const ScratchVector<int> turns = axes_to_resample(axes);
  const AxisOrder order = format == MemoryFormat::row_major ? AxisOrder::row_major(x.rank())
                                                            : AxisOrder::channels_last(x.rank());
  Tensor image = x.to(format);
  if (turns.empty()) return copy_in_order(image, x.dtype());
  for (const int axis : turns) {
    const Shape shape = resized(image.shape(), axis + 2, axes[axis].results());
    const DType dtype = axis == turns.back() ? x.dtype() : widened(x.dtype());
    const ResampleProblem problem{
        axes[axis], Extents::around(order.arrange(image.shape()), order.place_of(axis + 2)), image,
        empty_images(shape, format, dtype, x.device())};
    if (x.numel() > 0) choose_method<ResampleMethod>(x.device(), problem).run(problem);
    image = problem.y;
  }
  return image;
}

}  // namespace reel::detail
