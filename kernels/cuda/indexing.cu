// Picks and writes, a thread for each element. Writes are sorted by place, and the first for each
// place does them all, in order.

#include <bit>

#include <reel/kernels/cuda/elements.h>
#include <reel/kernels/indexing.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail::gpu {
namespace {

void pick_by_elements(const PickProblem& p) { pick(p.whole, p.axis, p.positions, p.picked); }

void add_by_elements(const PickProblem& p) {
  if (!is_half(p.whole.dtype())) {
    p.whole.fill(0);
    return add_at(p.whole, p.axis, p.positions, p.picked);
  }
  const Tensor sums = Tensor::zeros(p.whole.shape(), DType::f32, p.whole.device());
  add_at(sums, p.axis, p.positions, p.picked.to(DType::f32));
  p.whole.copy_from(sums);
}

// Numbers what is picked as [lines, count, inner], where the middle axis follows the keys.
struct PickedItems {
  __device__ int64_t key_of(int64_t item) const { return item / inner % count; }
  __device__ int64_t in_whole(int64_t item, int64_t key) const {
    return lines.offset_of(item / inner / count) + key * step + after.offset_of(item % inner);
  }

  /// How many items, from this one on, go to its place; 0 unless it is the first of them.
  __device__ int64_t run_from(int64_t item) const {
    const int64_t first = key_of(item);
    if (first > 0 && keys[first - 1] == keys[first]) return 0;
    int64_t end = first + 1;
    while (end < count && keys[end] == keys[first]) ++end;
    return end - first;
  }
  __device__ int64_t in_whole(int64_t item) const { return in_whole(item, keys[key_of(item)]); }
  /// Of the nth of that run.
  __device__ int64_t in_picked(int64_t item, int64_t nth) const {
    const int64_t first = key_of(item);
    return item + (order == nullptr ? nth : order[first + nth] - first) * inner;
  }

  Layout lines, after;
  int64_t step, count, inner, total;
  const int64_t* keys;
  const int64_t* order = nullptr;  // Null while the keys are as they were given.
};

// Positions for each element become offsets, which are then positions along a single line.
PickedItems items_of(const PickProblem& p, Tensor& keys) {
  const Shape& shape = p.whole.shape();
  const Extents size = Extents::around(shape, p.axis);
  const int64_t count = p.positions.shape()[p.positions.rank() == 1 ? 0 : p.axis];
  const PickedItems items{
      {shape.part(0, p.axis), p.whole.strides()},
      {shape.part(p.axis + 1, shape.rank()), p.whole.strides().subspan(p.axis + 1)},
      p.whole.strides()[p.axis],
      count,
      size.inner,
      size.outer * count * size.inner,
      input<int64_t>(p.positions)};
  keys = p.positions;
  if (keys.rank() == 1) return items;
  keys = Tensor::empty({items.total}, DType::i64, keys.device());
  auto* offsets = output<int64_t>(keys);
  for_each(keys.device(), items.total,
           [=] __device__(int64_t i) { offsets[i] = items.in_whole(i, items.keys[i]); });
  const Layout single(Shape{}, {});
  return {single, single, 1, items.total, 1, items.total, offsets};
}

// The items, and the memory that they point to.
struct PickedRuns {
  PickedRuns(const PickProblem& p, bool needs_order) : items(items_of(p, sorted.keys)) {
    if (!needs_order || p.are_distinct) return;
    const int64_t largest =
        p.positions.rank() == 1
            ? p.whole.shape()[p.axis] - 1
            : Layout(p.whole.shape(), p.whole.strides()).offset_of(p.whole.numel() - 1);
    sorted = sort_keys(sorted.keys, std::bit_width(static_cast<uint64_t>(largest)));
    items.keys = input<int64_t>(sorted.keys);
    items.order = input<int64_t>(sorted.order);
  }

  SortedKeys sorted;
  PickedItems items;
};

template <class T>
void combine_runs(const PickProblem& p, Combine how) {
  const bool is_single = p.picked.rank() == 0;
  const PickedRuns runs(p, how != Combine::assign || !is_single);
  const PickedItems items = runs.items;
  const ElementsIn<T> values(p.picked);
  const ElementsIn<T> before(p.whole);
  const ElementsOut<T> after(p.whole);
  for_each(p.whole.device(), items.total, [=] __device__(int64_t item) {
    const int64_t length = items.run_from(item);
    if (length == 0) return;
    const int64_t place = items.in_whole(item);
    T element = how == Combine::assign ? T{} : before[place];
    for (int64_t nth = how == Combine::assign ? length - 1 : 0; nth < length; ++nth)
      element = combined(how, element, values[is_single ? 0 : items.in_picked(item, nth)]);
    after.set(place, element);
  });
}

// Sums of integers are the same in any order, and counts often go to just a few places.
void add_counts(const PickProblem& p) {
  using Word = unsigned long long;
  const bool is_single = p.picked.rank() == 0;
  const PickedRuns runs(p, false);
  const PickedItems items = runs.items;
  const auto* values = input<Word>(p.picked);
  auto* sums = output<Word>(p.whole);
  for_each(p.whole.device(), items.total, [=] __device__(int64_t item) {
    atomicAdd(sums + items.in_whole(item), values[is_single ? 0 : item]);
  });
}

void combine_by_elements(const PickProblem& p, Combine how) {
  if (how == Combine::add && p.whole.dtype() == DType::i64) return add_counts(p);
  if (how == Combine::add && p.whole.dtype() == DType::boolean) how = Combine::max;
  visit_computed(p.whole.dtype(), [&]<class T>() { combine_runs<T>(p, how); });
}

template <class T>
void take_out_runs(const PickProblem& p) {
  const PickedRuns runs(p, true);
  const PickedItems items = runs.items;
  const ElementsIn<T> before(p.whole);
  const ElementsOut<T> after(p.whole);
  const ElementsOut<T> taken(p.picked);
  for_each(p.whole.device(), items.total, [=] __device__(int64_t item) {
    const int64_t length = items.run_from(item);
    if (length == 0) return;
    const int64_t place = items.in_whole(item);
    for (int64_t nth = 0; nth < length; ++nth)
      taken.set(items.in_picked(item, nth), nth == length - 1 ? before[place] : T{});
    after.set(place, T{});
  });
}

void take_out_by_elements(const PickProblem& p) {
  visit_computed(p.whole.dtype(), [&]<class T>() { take_out_runs<T>(p); });
}

void search_totals(const Tensor& totals, const Tensor& fractions, const Tensor& places) {
  const int64_t length = totals.shape()[-1];
  const int64_t count = fractions.shape()[-1];
  const auto* rows = input<double>(totals);
  const auto* shares = input<double>(fractions);
  auto* out = output<int64_t>(places);
  for_each(totals.device(), places.numel(), [=] __device__(int64_t i) {
    const double* row = rows + i / count * length;
    const double wanted = shares[i] * row[length - 1];
    out[i] = partition_point(length, [&](int64_t j) { return row[j] <= wanted; });
  });
}

}  // namespace

extern const IndexingMethod kIndexingByElements{
    "elements",           nullptr,      pick_by_elements, add_by_elements, combine_by_elements,
    take_out_by_elements, search_totals};

}  // namespace reel::detail::gpu
