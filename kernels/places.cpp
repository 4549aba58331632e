#include <reel/kernels/places.h>

#include <reel/backend/internal/visit.h>

namespace reel::detail {

namespace cpu {
extern const PlacesMethod kPlacesByBlocks;
}
namespace gpu {
extern const PlacesMethod kPlacesByElements;
}

template <>
Methods<PlacesMethod> methods_on(Device device) {
  if constexpr (kHasCuda) {
    if (!device.is_cpu()) return kMethodList<gpu::kPlacesByElements>;
  }
  return kMethodList<cpu::kPlacesByBlocks>;
}

namespace {

const PlacesMethod& places_for(const Tensor& input) {
  return choose_method<PlacesMethod>(input.device(), input);
}

}  // namespace

Tensor nested_positions(const char* op, const Tensor& outer, const Tensor& indices, int64_t size) {
  Device device = outer.defined() && indices.device().is_cpu() ? outer.device() : indices.device();
  // A GPU goes on with 0 in place of a bad index, and an empty axis has no such position.
  if (size == 0) device = Device::cpu();
  Tensor positions = Tensor::empty(indices.shape(), DType::i64, device);
  if (positions.numel() == 0) return positions;
  const auto fitted = [&](const Tensor& x) { return x.to(device).to(DType::i64).contiguous(); };
  places_for(positions).nest(op, outer.defined() ? fitted(outer) : outer, fitted(indices), size,
                             positions);
  return positions;
}

Tensor offsets_in(const Layout& layout, const Tensor& positions) {
  Tensor offsets = Tensor::empty_like(positions);
  if (offsets.numel() > 0) places_for(positions).locate(layout, positions, offsets);
  return offsets;
}

Tensor true_coordinates(const Tensor& mask) {
  if (mask.numel() == 0) return Tensor::empty({0, mask.rank()}, DType::i64, mask.device());
  if (mask.rank() == 0) return Tensor::empty({mask.item<int64_t>(), 0}, DType::i64, mask.device());
  return places_for(mask).find(mask.contiguous());
}

Tensor true_positions(const Tensor& mask) {
  const Tensor column = true_coordinates(mask.reshape({mask.numel()}));
  return column.reshape({column.numel()});
}

Tensor ranks_among(const Tensor& sorted, const Tensor& values, bool with_equals) {
  if (sorted.numel() == 0 || values.numel() == 0)
    return Tensor::zeros(values.shape(), DType::i64, values.device());
  Tensor ranks = Tensor::empty(values.shape(), DType::i64, values.device());
  const DType dtype = is_floating(sorted.dtype()) ? widened(sorted.dtype()) : DType::i64;
  places_for(values).bisect({sorted.to(dtype).contiguous(), values.to(dtype).contiguous(),
                             sorted.rank() == 1 ? values.numel() : values.shape()[-1], with_equals,
                             ranks});
  return ranks;
}

}  // namespace reel::detail
