// Positions, a thread for each element.

#include <reel/backend/cuda/index_fault.h>
#include <reel/kernels/cuda/elements.h>
#include <reel/kernels/places.h>
#include <reel/tensor/cuda/kernels.h>

namespace reel::detail::gpu {
namespace {

void nest_by_elements(const char* op, const Tensor& outer, const Tensor& indices, int64_t size,
                      const Tensor& positions) {
  const auto* given = input<int64_t>(indices);
  const auto* before = outer.defined() ? input<int64_t>(outer) : nullptr;
  auto* out = output<int64_t>(positions);
  const char* item = "index";
  const char* units = "positions, once counted from the front";
  IndexFault* fault = watch_for_fault(indices.device());
  for_each(indices.device(), indices.numel(), [=] __device__(int64_t i) {
    const int64_t index = given[i] + (given[i] < 0 ? size : 0);
    const bool is_in_range = index >= 0 && index < size;
    out[i] = (before == nullptr ? 0 : before[i] * size) + (is_in_range ? index : 0);
    if (!is_in_range && atomicCAS(&fault->is_set, 0, 1) == 0)
      fault->finding = {op, item, units, given[i], i, size};
  });
}

void locate_by_elements(const Layout& layout, const Tensor& positions, const Tensor& offsets) {
  const auto* given = input<int64_t>(positions);
  auto* out = output<int64_t>(offsets);
  for_each(positions.device(), positions.numel(),
           [=] __device__(int64_t i) { out[i] = layout.offset_of(given[i]); });
}

Tensor find_by_elements(const Tensor& mask) {
  const int64_t size = mask.numel();
  const int rank = mask.rank();
  const Tensor totals = running_totals(mask.reshape({size}).to(DType::i64));
  Tensor coordinates = Tensor::empty({totals.slice(0, size - 1, size).item<int64_t>(), rank},
                                     DType::i64, mask.device());
  if (coordinates.numel() == 0) return coordinates;
  std::array<int64_t, kMaxRank> sizes{};
  std::ranges::copy(mask.shape(), sizes.begin());
  const auto* flags = input<uint8_t>(mask);
  const auto* found = input<int64_t>(totals);
  auto* out = output<int64_t>(coordinates);
  for_each(mask.device(), size, [=] __device__(int64_t i) {
    if (flags[i] == 0) return;
    int64_t* own = out + (found[i] - 1) * rank;
    for (int axis = rank - 1; axis >= 0; i /= sizes[axis--]) own[axis] = i % sizes[axis];
  });
  return coordinates;
}

template <class T>
void bisect_for_each(const Bisection& p) {
  const T* sorted = input<T>(p.sorted);
  const T* values = input<T>(p.values);
  auto* ranks = output<int64_t>(p.ranks);
  const int64_t length = p.sorted.shape()[-1];
  const int64_t values_in_row = p.values_in_row;
  const bool with_equals = p.with_equals;
  for_each(p.values.device(), p.values.numel(), [=] __device__(int64_t i) {
    const T* row = sorted + i / values_in_row * length;
    ranks[i] = partition_point(
        length, [&](int64_t j) { return counts_towards_rank(row[j], values[i], with_equals); });
  });
}

void bisect_by_elements(const Bisection& p) {
  visit_computed(p.values.dtype(), [&]<class T>() { bisect_for_each<T>(p); });
}

}  // namespace

extern const PlacesMethod kPlacesByElements{"place_elements", nullptr,
                                            nest_by_elements, locate_by_elements,
                                            find_by_elements, bisect_by_elements};

}  // namespace reel::detail::gpu
