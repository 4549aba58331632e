#include <reel/kernels/indexing.h>

#include <reel/kernels/places.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail {

namespace cpu {
extern const IndexingMethod kIndexingByLines;
}
namespace gpu {
extern const IndexingMethod kIndexingByElements;
}

template <>
Methods<IndexingMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kIndexingByElements>;
  }
  return kMethodList<cpu::kIndexingByLines>;
}

namespace {

const IndexingMethod& indexing_for(const Tensor& whole) {
  return choose_method<IndexingMethod>(whole.device(), whole);
}

Tensor positions_in(const AxisOrder& order, const Tensor& positions, Device device) {
  return (positions.rank() == 1 ? positions : order.arrange(positions)).to(device).contiguous();
}

Shape picked_shape(const Tensor& x, int axis, const Tensor& positions) {
  return positions.rank() == 1 ? resized(x.shape(), axis, positions.numel()) : positions.shape();
}

// Spots as positions along one axis of a view. Where joined axes are not evenly spaced, that axis
// runs over all the memory that they span, and the positions are offsets.
struct SpotsAlong {
  SpotsAlong(Tensor whole, const Spots& spots)
      : view(std::move(whole)), positions(spots.positions) {
    if (spots.joined.any()) join(spots);
    for (int axis = 0; positions.rank() > 1 && axis < view.rank(); ++axis) {
      if (axis != spots.axis && positions.shape()[axis] < view.shape()[axis])
        view = view.slice(axis, 0, positions.shape()[axis]);
    }
  }

  void join(const Spots& spots) {
    Shape joined;
    Shape shape;
    Strides joined_strides{};
    Strides strides{};
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (shape.rank() == spots.axis) shape.push_back(0);
      Shape& sizes = spots.joined[axis] ? joined : shape;
      (spots.joined[axis] ? joined_strides : strides)[sizes.rank()] = view.strides()[axis];
      sizes.push_back(view.shape()[axis]);
    }
    if (shape.rank() == spots.axis) shape.push_back(0);
    const Layout along(joined, joined_strides);
    const bool is_even = along.rank == 1 || view.numel() == 0;
    shape[spots.axis] = is_even ? joined.numel() : along.offset_of(joined.numel() - 1) + 1;
    strides[spots.axis] = is_even ? along.run_stride() : 1;
    if (!is_even) positions = offsets_in(along, positions);
    view = TensorAccess::view(view, shape, strides);
  }

  Tensor view, positions;
};

}  // namespace

Tensor pick_along(const Tensor& x, int axis, const Tensor& positions) {
  const AxisOrder order = AxisOrder::of(x);
  const Shape shape = picked_shape(x, axis, positions);
  const Tensor picked = Tensor::empty(order.arrange(shape), x.dtype(), x.device());
  if (picked.numel() > 0) {
    indexing_for(x).pick({order.arrange(x), order.place_of(axis),
                          positions_in(order, positions, x.device()), picked});
  }
  return order.restore(picked);
}

Tensor sums_at(const Tensor& values, int axis, const Tensor& positions, const Shape& shape) {
  if (values.numel() == 0) return Tensor::zeros(shape, values.dtype(), values.device());
  const AxisOrder order = AxisOrder::of(values);
  const Tensor sums = Tensor::empty(order.arrange(shape), values.dtype(), values.device());
  indexing_for(sums).add_at({sums, order.place_of(axis),
                             positions_in(order, positions, values.device()),
                             order.arrange(values).contiguous()});
  return order.restore(sums);
}

Tensor pick_at(const Tensor& whole, const Spots& spots) {
  const SpotsAlong along(whole, spots);
  return pick_along(along.view, spots.axis, along.positions);
}

void combine_at(const Tensor& whole, const Spots& spots, const Tensor& values, Combine how) {
  if (values.numel() == 0) return;
  const auto [view, positions] = SpotsAlong(whole, spots);
  const AxisOrder order = AxisOrder::of(view);
  const Layout layout(values.shape(), values.strides());
  const bool is_single = layout.rank == 1 && layout.run_stride() == 0;
  const Tensor given = is_single ? TensorAccess::view(values, {}, {}) : order.arrange(values);
  indexing_for(whole).combine(
      {order.arrange(view), order.place_of(spots.axis),
       positions_in(order, positions, whole.device()),
       may_overlap(whole, given) ? given.clone() : given.contiguous(), spots.are_distinct},
      how);
}

Tensor take_out_at(const Tensor& whole, const Spots& spots) {
  const auto [view, positions] = SpotsAlong(whole, spots);
  const AxisOrder order = AxisOrder::of(view);
  const Tensor taken = Tensor::empty(order.arrange(picked_shape(view, spots.axis, positions)),
                                     whole.dtype(), whole.device());
  if (taken.numel() > 0) {
    indexing_for(whole).take_out({order.arrange(view), order.place_of(spots.axis),
                                  positions_in(order, positions, whole.device()), taken,
                                  spots.are_distinct});
  }
  return order.restore(taken);
}

Tensor places_among(const Tensor& totals, const Tensor& fractions) {
  Tensor places = Tensor::empty(fractions.shape(), DType::i64, totals.device());
  indexing_for(totals).search(totals.contiguous(), fractions.contiguous(), places);
  return places;
}

}  // namespace reel::detail
