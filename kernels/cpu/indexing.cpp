// Picks and writes, line by line along the axis, in whole rows where those are contiguous.

#include <reel/kernels/indexing.h>

#include <algorithm>
#include <utility>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/threads.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail::cpu {
namespace {

Layout layout_of_axes(const Tensor& x, int begin, int end) {
  return {x.shape().part(begin, end), x.strides().subspan(begin)};
}

// A task is a strip of the elements after the axis, for one line along it.
struct PickStrips {
  static constexpr int64_t kWidth = 1024;

  // What one thread does: of these tasks, those picks whose positions are within bounds.
  struct Share {
    int64_t first_task, end_task, first_pick, end_pick, low = 0, high = INT64_MAX;
  };

  explicit PickStrips(const PickProblem& p)
      : lines(layout_of_axes(p.whole, 0, p.axis)),
        after(layout_of_axes(p.whole, p.axis + 1, p.whole.rank())),
        size(Extents::around(p.whole.shape(), p.axis)),
        step(p.whole.strides()[p.axis]),
        is_shared(p.positions.rank() == 1),
        count(p.positions.shape()[is_shared ? 0 : p.axis]),
        in_run(ceil_div(after.run_length(), kWidth)),
        in_line(size.inner / after.run_length() * in_run),
        listed(p.positions.data<int64_t>()) {}

  // Where tasks are too few, threads share the picks. If their order matters they share the
  // positions instead, which pays only for rows, since each thread must look at them all.
  void share_out(bool is_ordered, FunctionRef<void(const Share&)> run) const {
    const int64_t tasks = size.outer * in_line;
    const int64_t width = std::min(after.run_length(), kWidth);
    if (tasks >= 4 * int64_t{num_threads()} || (is_ordered && (!is_shared || width < 16))) {
      return parallel_for(tasks, grain_for(count * width),
                          [&](int64_t begin, int64_t end) { run({begin, end, 0, count}); });
    }
    const int64_t grain = grain_for(size.outer * size.inner);
    if (!is_ordered) {
      return parallel_for(count, grain,
                          [&](int64_t begin, int64_t end) { run({0, tasks, begin, end}); });
    }
    parallel_for(size.length, ceil_div(size.length, std::max<int64_t>(1, count / grain)),
                 [&](int64_t low, int64_t high) { run({0, tasks, 0, count, low, high}); });
  }

  Layout lines, after;
  Extents size;
  int64_t step;
  bool is_shared;
  int64_t count, in_run, in_line;
  const int64_t* listed;
};

enum class PickOrder { any, forwards, backwards };

// Calls `move(whole, picked, count)` with the offsets of each run of elements that correspond.
// Given an order, what goes to one place in the whole is on one thread.
template <PickOrder Order, class Move>
void for_each_pick(const PickProblem& p, const Move& move) {
  if (p.whole.numel() == 0) return;
  const PickStrips strips(p);
  const auto run = [s = strips, move](const PickStrips::Share& share) {
    const auto [first_task, end_task, first_pick, end_pick, low, high] = share;
    const int64_t inner = s.size.inner;
    const int64_t step = s.step;
    const int64_t stride = s.after.run_stride();
    const int64_t mirror = first_pick + end_pick - 1;
    const auto nth = [=](int64_t i) { return Order == PickOrder::backwards ? mirror - i : i; };
    for (int64_t task = first_task; task < end_task; ++task) {
      const int64_t line = task / s.in_line;
      int64_t start = s.lines.offset_of(line);
      int64_t picked = line * s.count * inner;
      if (inner == 1) {
        const int64_t* listed = s.listed + (s.is_shared ? 0 : picked);
        for (int64_t i = first_pick; i < end_pick; ++i)
          move(start + listed[nth(i)] * step, picked + nth(i), 1);
        continue;
      }
      const int64_t within_run = task % s.in_run * PickStrips::kWidth;
      const int64_t column = task % s.in_line / s.in_run * s.after.run_length() + within_run;
      const int64_t width = std::min(PickStrips::kWidth, s.after.run_length() - within_run);
      start += s.after.offset_of(column);
      picked += column;
      for (int64_t i = first_pick; i < end_pick; ++i) {
        const int64_t row = picked + nth(i) * inner;
        const int64_t* listed = s.listed + (s.is_shared ? nth(i) : row);
        if (*listed < low || *listed >= high) continue;
        if (s.is_shared && stride == 1) {
          move(start + *listed * step, row, width);
          continue;
        }
        for (int64_t j = 0, next = s.is_shared ? 0 : 1; j < width; ++j)
          move(start + listed[j * next] * step + j * stride, row + j, 1);
      }
    }
  };
  strips.share_out(Order != PickOrder::any && !p.are_distinct, run);
}

void pick_by_lines(const PickProblem& p) {
  visit_bits(p.whole.dtype(), [&]<class T>() {
    const auto* from = static_cast<const T*>(p.whole.raw_data());
    auto* to = static_cast<T*>(p.picked.output_bytes());
    for_each_pick<PickOrder::any>(p, [=](int64_t whole, int64_t picked, int64_t count) {
      for (int64_t i = 0; i < count; ++i) to[picked + i] = from[whole + i];
    });
  });
}

void take_out_by_lines(const PickProblem& p) {
  visit_bits(p.whole.dtype(), [&]<class T>() {
    auto* from = static_cast<T*>(p.whole.output_bytes());
    auto* to = static_cast<T*>(p.picked.output_bytes());
    for_each_pick<PickOrder::backwards>(p, [=](int64_t whole, int64_t picked, int64_t count) {
      for (int64_t i = 0; i < count; ++i) to[picked + i] = std::exchange(from[whole + i], 0);
    });
  });
}

// Each element becomes `update(element, value)`, for values of type T.
template <class T, class Update>
void update_picked(const PickProblem& p, const Update& update) {
  using Element = Widened<T>;
  auto* to = static_cast<Element*>(p.whole.output_bytes());
  const auto* from = static_cast<const T*>(p.picked.raw_data());
  const int64_t varies = p.picked.rank() == 0 ? 0 : -1;
  for_each_pick<PickOrder::forwards>(p, [=](int64_t whole, int64_t picked, int64_t count) {
    Element* row = to + whole;
    const T* values = from + (picked & varies);
    if (count > 1 && varies != 0) {
      for (int64_t i = 0; i < count; ++i) row[i] = update(row[i], Element{values[i]});
    } else {
      const Element value{*values};
      for (int64_t i = 0; i < count; ++i) row[i] = update(row[i], value);
    }
  });
}

// The whole has the dtype that the values are summed in.
void add_to_picked(const PickProblem& p) {
  visit(p.picked.dtype(), [&]<class T>() {
    update_picked<T>(p, [](auto sum, auto value) { return wrapping_sum(sum, value); });
  });
}

// The last value for each element gathers its sum in f32, and is then assigned. So the time follows
// the values, however large the whole is.
void add_to_halves(const PickProblem& p) {
  const Spots spots{p.axis, p.positions};
  const Tensor last = Tensor::empty({p.whole.shape()[p.axis]}, DType::i64, Device::cpu());
  combine_at(last, {0, p.positions}, integer_range(0, p.positions.numel()), Combine::assign);
  const Tensor sums = pick_at(p.whole, spots).to(DType::f32);
  combine_at(sums, {p.axis, pick_along(last, 0, p.positions)}, p.picked.expand(sums.shape()),
             Combine::add);
  combine_at(p.whole, spots, sums.to(p.whole.dtype()), Combine::assign);
}

void combine_by_lines(const PickProblem& p, Combine how) {
  if (how == Combine::add) return is_half(p.whole.dtype()) ? add_to_halves(p) : add_to_picked(p);
  if (how == Combine::assign) {
    return visit_bits(p.whole.dtype(), [&]<class T>() {
      update_picked<T>(p, [](T /*element*/, T value) { return value; });
    });
  }
  visit_among(TypeList<float, double, int64_t>(), p.whole.dtype(), [&]<class T>() {
    update_picked<T>(p, [how](T element, T value) { return combined(how, element, value); });
  });
}

void add_picked(const PickProblem& p) {
  p.whole.fill(0);
  add_to_picked(p);
}

// Halves are summed in f32, some lines at a time.
void add_by_lines(const PickProblem& p) {
  if (!is_half(p.whole.dtype())) return add_picked(p);
  const auto as_lines = [&](const Tensor& x) {
    const Extents size = Extents::around(x.shape(), p.axis);
    return x.reshape({size.outer, size.length, size.inner});
  };
  const Tensor whole = as_lines(p.whole);
  const Tensor picked = as_lines(p.picked);
  const int64_t step = ceil_div(8 * kGrain, whole.numel() / whole.shape()[0]);
  for (int64_t first = 0; first < whole.shape()[0]; first += step) {
    const auto part = [&](const Tensor& x) { return x.slice(0, first, first + step); };
    const Tensor sums = Tensor::empty(part(whole).shape(), DType::f32, Device::cpu());
    add_picked({sums, 1, p.positions.rank() == 1 ? p.positions : part(as_lines(p.positions)),
                part(picked)});
    part(whole).copy_from(sums);
  }
}

void search_by_lines(const Tensor& totals, const Tensor& fractions, const Tensor& places) {
  auto* out = places.output_data<int64_t>();
  const int64_t length = totals.shape()[-1];
  for (int64_t i = 0; i < places.numel(); ++i) {
    const double* row = totals.data<double>() + i / fractions.shape()[-1] * length;
    out[i] =
        std::upper_bound(row, row + length, fractions.data<double>()[i] * row[length - 1]) - row;
  }
}

}  // namespace

extern const IndexingMethod kIndexingByLines{"lines",        nullptr,          pick_by_lines,
                                             add_by_lines,   combine_by_lines, take_out_by_lines,
                                             search_by_lines};

}  // namespace reel::detail::cpu
