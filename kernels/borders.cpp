#include <reel/kernels/borders.h>

#include <reel/tensor/internal/order.h>

namespace reel::detail {

namespace cpu {
extern const BorderMethod kBordersByRows;
}
namespace gpu {
extern const BorderMethod kBordersByElements;
}

template <>
Methods<BorderMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kBordersByElements>;
  }
  return kMethodList<cpu::kBordersByRows>;
}

namespace {

// Pads, or does the transpose, along the axis at `place` of a contiguous x and the one before it.
Tensor border_round(const Tensor& x, int place, const Border* rows, const Border& columns,
                    bool pads) {
  Shape shape = x.shape();
  shape[place] = pads ? columns.padded_size : columns.size;
  if (rows != nullptr) shape[place - 1] = pads ? rows->padded_size : rows->size;
  if (x.numel() == 0 || shape.numel() == 0) return Tensor::zeros(shape, x.dtype(), x.device());
  Tensor result = Tensor::empty(shape, x.dtype(), x.device());
  const BorderProblem problem{pads ? x : result,
                              pads ? result : x,
                              shape.part(0, rows != nullptr ? place - 1 : place).numel(),
                              shape.part(place + 1, shape.rank()).numel(),
                              rows != nullptr ? *rows : Border{},
                              columns};
  const auto& method = choose_method<BorderMethod>(x.device(), problem);
  (pads ? method.pad : method.add_copies)(problem);
  return result;
}

// A round takes two axes where they are neighbours in memory.
Tensor border_rounds(const Tensor& x, std::span<const AxisBorder> borders, bool pads) {
  const AxisOrder order = AxisOrder::of(x);
  std::array<const Border*, kMaxRank> by_place{};
  for (const AxisBorder& each : borders) by_place[order.place_of(each.axis)] = &each.border;
  Tensor values = order.arrange(x).contiguous();
  for (int place = x.rank() - 1; place >= 0; --place) {
    if (by_place[place] == nullptr) continue;
    const Border* rows = place > 0 ? std::exchange(by_place[place - 1], nullptr) : nullptr;
    values = border_round(values, place, rows, *by_place[place], pads);
  }
  return order.restore(values);
}

}  // namespace

Tensor with_borders(const Tensor& x, std::span<const AxisBorder> borders) {
  return border_rounds(x, borders, true);
}

Tensor sums_of_copies(const Tensor& padded, std::span<const AxisBorder> borders) {
  return border_rounds(padded, borders, false);
}

}  // namespace reel::detail
