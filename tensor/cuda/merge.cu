// Merging selected rows: a stable sort of their ids, then one sum for each. The host never learns
// how many ids differ, so the result has room for as many as there could be.

#include <bit>

#include <reel/backend/internal/visit.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/cuda/views.h>
#include <reel/tensor/internal/row_recipe.h>
#include <reel/tensor/internal/stored_rows.h>

namespace reel::detail::gpu {
namespace {

// The ids or the values of all parts, one after another.
Tensor joined(std::span<const SelectedRows> parts, const Tensor& (*of)(const SelectedRows&),
              DType dtype) {
  if (parts.size() == 1) return of(parts[0]).to(dtype).contiguous();
  Shape shape = of(parts[0]).shape();
  for (const SelectedRows& part : parts.subspan(1)) shape[0] += of(part).shape()[0];
  Tensor whole = Tensor::empty(shape, dtype, parts[0].device());
  int64_t first = 0;
  for (const SelectedRows& part : parts) {
    whole.slice(0, first, first + of(part).shape()[0]).copy_from(of(part));
    first += of(part).shape()[0];
  }
  return whole;
}

Tensor replaced(const Tensor& ids, int64_t old_id, int64_t new_id) {
  Tensor result = Tensor::empty_like(ids);
  const auto* from = input<int64_t>(ids);
  auto* to = output<int64_t>(result);
  for_each(ids.device(), ids.numel(),
           [=] __device__(int64_t i) { to[i] = from[i] == old_id ? new_id : from[i]; });
  return result;
}

// The group of each sorted id, counted from 1.
Tensor groups_of(const Tensor& sorted) {
  const Tensor marks = Tensor::empty_like(sorted);
  const auto* ids = input<int64_t>(sorted);
  auto* is_first = output<int64_t>(marks);
  for_each(sorted.device(), sorted.numel(),
           [=] __device__(int64_t i) { is_first[i] = i == 0 || ids[i - 1] != ids[i] ? 1 : 0; });
  return running_totals(marks);
}

// Each group's id, and where it starts among the sorted ones. Groups of padding are empty.
void list_groups(const Tensor& sorted, int64_t height, const Tensor& unique, const Tensor& starts) {
  const Tensor groups = groups_of(sorted);
  const auto* ids = input<int64_t>(sorted);
  const auto* group_of = input<int64_t>(groups);
  auto* id_of = output<int64_t>(unique);
  auto* start_of = output<int64_t>(starts);
  const int64_t count = sorted.numel();
  const int64_t room = unique.numel();
  for_each(sorted.device(), room + 1, [=] __device__(int64_t group) {
    const int64_t start =
        partition_point(count, [&](int64_t i) { return ids[i] < height && group_of[i] <= group; });
    start_of[group] = start;
    if (group < room) id_of[group] = start < count ? ids[start] : height;
  });
}

template <class T>
Tensor reordered(const Tensor& vector, const Tensor& order) {
  Tensor result = Tensor::empty_like(vector);
  const auto* from = input<T>(vector);
  const auto* places = input<int64_t>(order);
  auto* to = output<T>(result);
  for_each(order.device(), order.numel(), [=] __device__(int64_t i) { to[i] = from[places[i]]; });
  return result;
}

// The rows of a single part that only refers to them are read where they lie.
void sum_in_order(const Tensor& sums, std::span<const SelectedRows> parts, const Tensor& order,
                  const Tensor& starts) {
  const RowRecipe* recipe = parts.size() == 1 ? StoredRows::recipe(parts[0]) : nullptr;
  if (recipe == nullptr)
    return sum_groups_into(sums, joined(parts, StoredRows::values, parts[0].dtype()), order,
                           starts);
  Tensor factors = recipe->factors;
  if (factors.defined())
    factors = visit_real(factors.dtype(), [&]<class T>() { return reordered<T>(factors, order); });
  sum_groups_into(sums, recipe->sources.front(), reordered<int64_t>(recipe->picks, order), starts,
                  /*takes_means=*/false, factors);
}

}  // namespace

SelectedRows merge_as(DType dtype, std::span<const SelectedRows> parts, int64_t dropped) {
  const int64_t height = parts[0].height();
  const Device device = parts[0].device();
  Tensor ids = joined(parts, StoredRows::ids, DType::i64);
  if (dropped >= 0) ids = replaced(ids, dropped, height);
  const SortedKeys sorted = sort_keys(ids, std::bit_width(static_cast<uint64_t>(height)));
  Shape shape = parts[0].shape();
  shape[0] = std::min(height, ids.numel());
  Tensor unique = Tensor::empty({shape[0]}, DType::i64, device);
  const Tensor starts = Tensor::empty({shape[0] + 1}, DType::i64, device);
  list_groups(sorted.keys, height, unique, starts);
  Tensor sums = Tensor::empty(shape, dtype, device);
  sum_in_order(sums, parts, sorted.order, starts);
  return StoredRows::padded(height, std::move(unique), std::move(sums));
}

}  // namespace reel::detail::gpu
