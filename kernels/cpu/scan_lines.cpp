// Running results, products and sorting. A line is one thread's, and is converted a stretch at a
// time.

#include <algorithm>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/integers.h>
#include <reel/kernels/formulas/running.h>
#include <reel/kernels/formulas/sort_key.h>
#include <reel/kernels/formulas/wide_product.h>
#include <reel/kernels/scans.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/float_arrays.h>

namespace reel::detail::cpu {
namespace {

constexpr int64_t kScanStretch = 256;

// Calls `body(offset of the first element, width)` for strips of lines that lie side by side.
void for_each_strip_of_lines(const Extents& size, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t strips = ceil_div(size.inner, kScanStretch);
  const int64_t grain = grain_for(size.length * std::min(size.inner, kScanStretch));
  parallel_for(size.outer * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * kScanStretch;
      body(task / strips * size.length * size.inner + column,
           std::min(kScanStretch, size.inner - column));
    }
  });
}

// Each result is `step(the line's total, element, position)`. Integers are never narrow, and so
// pass through FloatsIn and FloatsOut where they lie.
template <class In, class Out, class Total, class Step>
struct RunningResults {
  // `body(terms, results)` on a stretch.
  void convert(int64_t offset, int64_t count, const auto& body) const {
    std::array<In, kScanStretch> terms;
    std::array<Out, kScanStretch> results;
    body(x.read(offset, count, terms.data()), out.start(offset, results.data()));
    out.finish(offset, count, results.data());
  }

  void along_row(int64_t first) const {
    Total total = initial;
    for (int64_t done = 0; done < size.length; done += kScanStretch) {
      const int64_t count = std::min(kScanStretch, size.length - done);
      const int64_t place = is_backwards ? size.length - done - count : done;
      convert(first + place, count, [&](const In* terms, Out* results) {
        const int64_t way = is_backwards ? -1 : 1;
        for (int64_t i = 0, at = is_backwards ? count - 1 : 0; i < count; ++i, at += way)
          results[at] = static_cast<Out>(step(total, terms[at], place + at));
      });
    }
  }

  void down_columns(int64_t first, int64_t width) const {
    std::array<Total, kScanStretch> totals;
    std::fill_n(totals.begin(), width, initial);
    for (int64_t i = 0; i < size.length; ++i) {
      const int64_t row = is_backwards ? size.length - 1 - i : i;
      convert(first + row * size.inner, width, [&](const In* terms, Out* results) {
        for (int64_t j = 0; j < width; ++j)
          results[j] = static_cast<Out>(step(totals[j], terms[j], row));
      });
    }
  }

  FloatsIn<In> x;
  FloatsOut<Out> out;
  Extents size;
  bool is_backwards;
  Total initial;
  Step step;
};

template <class In, class Out, class Total, class Step>
void run_along_lines(const Scan& scan, bool is_backwards, const Tensor& out, Total initial,
                     Step step) {
  const RunningResults<In, Out, Total, Step> running{
      FloatsIn<In>(scan.x), FloatsOut<Out>(out), scan.extents(), is_backwards, initial, step};
  for_each_strip_of_lines(running.size, [&](int64_t first, int64_t width) {
    running.size.inner == 1 ? running.along_row(first) : running.down_columns(first, width);
  });
}

template <class T>
using RunningTotal = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

// Calls `body<T>()` with the type that a float dtype is computed in, or else with int64_t.
void visit_scanned(DType dtype, const auto& body) {
  is_floating(dtype) ? visit_real(widened(dtype), body) : body.template operator()<int64_t>();
}

constexpr auto kAddToTotal = [](auto& total, auto term, int64_t /*place*/) {
  return total += term;
};

void cumsum_lines(const Scan& scan, bool is_backwards, const Tensor& sums) {
  visit(scan.x.dtype(), [&]<class E>() {
    using In = Widened<E>;
    using Out = std::conditional_t<std::is_integral_v<E>, int64_t, In>;
    run_along_lines<In, Out>(scan, is_backwards, sums, RunningTotal<Out>{0}, kAddToTotal);
  });
}

void cumprod_lines(const Scan& scan, const Tensor& products) {
  visit_scanned(scan.x.dtype(), [&]<class T>() {
    run_along_lines<T, T>(scan, false, products, RunningTotal<T>{1},
                          [](auto& total, T factor, int64_t /*place*/) { return total *= factor; });
  });
}

void find_records_in_lines(const Scan& scan, bool seeks_minimum, const Tensor& positions) {
  visit_scanned(scan.x.dtype(), [&]<class T>() {
    run_along_lines<T, int64_t>(scan, false, positions, RunningRecord<T>{},
                                [=](RunningRecord<T>& best, T x, int64_t place) {
                                  if (best.yields_to(x, seeks_minimum)) best = {x, place};
                                  return best.place;
                                });
  });
}

template <int64_t MostLines, class T>
void recur_in_strip(const RecurrenceArrays<T> arrays, int64_t first, int64_t width) {
  std::array<double, MostLines> totals{};
  for (int64_t i = 0; i < arrays.length; ++i) {
    const int64_t place = arrays.is_backwards ? arrays.length - 1 - i : i;
    for (int64_t j = 0; j < (MostLines == 1 ? 1 : width); ++j) {
      const int64_t at = first + place * arrays.inner + j;
      totals[j] = arrays.terms[at] + product_or_zero(arrays.link(at, place), totals[j]);
      arrays.write(at, place, totals[j]);
    }
  }
}

void recur_along_lines(const Scan& scan, const Tensor& terms, const Tensor& scales,
                       bool is_backwards, const Tensor& out) {
  const Extents size = scan.extents();
  visit_real(out.dtype(), [&]<class T>() {
    const RecurrenceArrays<T> arrays{
        scan.x.data<T>(),     terms.data<T>(), scales.defined() ? scales.data<T>() : nullptr,
        out.output_data<T>(), size.length,     size.inner,
        is_backwards};
    for_each_strip_of_lines(size, [&](int64_t first, int64_t width) {
      width == 1 ? recur_in_strip<1>(arrays, first, 1)
                 : recur_in_strip<kScanStretch>(arrays, first, width);
    });
  });
}

// Calls `body(line, its first element, its product)`.
template <class E>
void with_line_products(const Scan& scan, const auto& body) {
  const Lines& lines = scan.lines;
  parallel_for(lines.count, grain_for(8 * lines.length), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const E* x = scan.x.data<E>() + lines.starts.offset_of(line);
      WideProduct total;
      for (int64_t i = 0; i < lines.length; ++i)
        total = total * WideProduct::of(x[lines.along.offset_of(i)]);
      body(line, x, total);
    }
  });
}

void multiply_lines(const Scan& scan, const Tensor& products) {
  visit_float(scan.x.dtype(), [&]<class E>() {
    auto* out = products.output_data<Widened<E>>();
    with_line_products<E>(scan, [&](int64_t line, const E* /*x*/, const WideProduct& total) {
      out[line] = static_cast<Widened<E>>(total.value());
    });
  });
}

void multiply_others_in_lines(const Scan& scan, const Tensor& weights, const Tensor& others,
                              const Lines& of_others) {
  visit_float(scan.x.dtype(), [&]<class E>() {
    using T = Widened<E>;
    E* all = others.output_data<E>();
    with_line_products<E>(scan, [&](int64_t line, const E* x, const WideProduct& total) {
      const T weight = weights.defined() ? weights.data<T>()[line] : 1;
      E* out = all + of_others.starts.offset_of(line);
      for (int64_t i = 0; i < scan.lines.length; ++i) {
        out[of_others.along.offset_of(i)] =
            static_cast<E>(total.slope<T>(x[scan.lines.along.offset_of(i)], weight));
      }
    });
  });
}

// The sort keys of a tensor's elements in row-major order, from some position on.
class SortKeys {
 public:
  SortKeys(const Tensor& x, int64_t position, bool descending)
      : x_(x), position_(position), descending_(descending) {}

  // At least one of the next `count`.
  std::span<const int64_t> next(int64_t count) {
    if (unread_.empty()) visit_scanned(x_.dtype(), [&]<class T>() { read_more<T>(); });
    const std::span<const int64_t> taken =
        unread_.first(std::min<int64_t>(count, std::ssize(unread_)));
    unread_ = unread_.subspan(taken.size());
    return taken;
  }

 private:
  template <class T>
  void read_more() {
    std::array<T, kScanStretch> numbers;
    const int64_t more = std::min(kScanStretch, x_.numel() - position_);
    gather_as(dtype_of<T>(), x_, std::exchange(position_, position_ + more), more, numbers.data());
    simd::autovectorize([more, from = numbers.data(), to = keys_.data(), descending = descending_] {
      using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;
      for (int64_t i = 0; i < more; ++i) to[i] = sort_key(Wide{from[i]}, descending);
    });
    unread_ = std::span(keys_).first(more);
  }

  const Tensor& x_;
  int64_t position_;
  bool descending_;
  std::array<int64_t, kScanStretch> keys_;
  std::span<const int64_t> unread_;
};

// A view with the lines, which are along one axis, along its last.
Tensor lines_as_rows(const Scan& scan) {
  const Layout& starts = scan.lines.starts;
  const int last = scan.lines.count == 1 ? 0 : starts.rank;
  Shape shape(std::span(starts.sizes).first(last));
  shape.push_back(scan.lines.length);
  Strides steps{};
  std::copy_n(starts.strides.begin(), last, steps.begin());
  steps[last] = scan.lines.along.run_stride();
  return TensorAccess::view(scan.x, shape, steps);
}

// Candidates gather until there is no more room, and the best k then stay. The worst of those is a
// bar that few of the later ones pass.
void sort_lines(const Scan& scan, bool descending, const Tensor& positions, const Lines& of_out) {
  auto* out = positions.output_data<int64_t>();
  const int64_t length = scan.lines.length;
  const int64_t k = of_out.length;
  const Tensor rows = lines_as_rows(scan);
  const int64_t room = std::min(2 * k + 16, length);
  const int64_t grain = grain_for(2 * length + 16 * room);
  parallel_for(of_out.count, grain, [&](int64_t begin, int64_t end) {
    SortKeys keys(rows, begin * length, descending);
    ScratchVector<std::pair<int64_t, int64_t>> candidates(room);
    auto* best = candidates.data();
    for (int64_t line = begin; line < end; ++line) {
      int64_t count = 0;
      int64_t bar = INT64_MAX;
      for (int64_t position = 0; position < length;) {
        for (const int64_t key : keys.next(length - position)) {
          if (key < bar || position < room) {
            if (count == room) {
              std::nth_element(best, best + k - 1, best + count);
              count = k;
              bar = best[k - 1].first;
            }
            best[count++] = {key, position};
          }
          ++position;
        }
      }
      std::sort(best, best + count);
      int64_t* places = out + of_out.starts.offset_of(line);
      for (int64_t i = 0; i < k; ++i) places[i * of_out.along.run_stride()] = best[i].second;
    }
  });
}

// A key, and how many that are equal to it come before it.
using NthOfKey = std::pair<int64_t, int64_t>;

// The wanted key is the largest that has at most `rank` others below it.
NthOfKey rank_among_few(std::span<const int64_t> keys, int64_t rank) {
  int64_t best = 0;  // That count, and in the low byte the key's place.
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    const int64_t below = std::ranges::count_if(keys, [&](int64_t key) { return key < keys[i]; });
    best = std::max(best, (below << 8 | i) * static_cast<int64_t>(below <= rank));
  }
  return {keys[best & 0xff], rank - (best >> 8)};
}

// The key that has `rank` others before it in a stable sort. It is a quickselect with no branch
// that depends on one key, and it overwrites the keys.
NthOfKey key_of_rank(std::span<int64_t> keys, int64_t rank) {
  for (int round = 0; keys.size() > 12; ++round) {
    const auto [low, high] = std::minmax(keys.front(), keys.back());
    int64_t pivot = std::clamp(keys[keys.size() / 2], low, high);
    if (round >= 48) {  // Keys that defeat those pivots must not take quadratic time.
      std::ranges::nth_element(keys, keys.begin() + rank);
      pivot = keys[rank];
    }
    int64_t below = 0;
    int64_t equal = 0;
    simd::autovectorize([=, counts = std::pair(&below, &equal)] {
      *counts.first = std::ranges::count_if(keys, [=](int64_t key) { return key < pivot; });
      *counts.second = std::ranges::count(keys, pivot);
    });
    if (rank >= below && rank < below + equal) return {pivot, rank - below};
    const int64_t flip = rank < below ? 0 : -1;  // It reverses the order.
    if (rank >= below) rank -= below + equal;
    size_t kept = 0;
    for (const int64_t key : keys) {
      keys[kept] = key;
      kept += static_cast<size_t>((key ^ flip) < (pivot ^ flip));
    }
    keys = keys.first(kept);
  }
  return rank_among_few(keys, rank);
}

void find_rank_in_lines(const Scan& scan, int64_t rank, const Tensor& positions) {
  auto* out = positions.output_data<int64_t>();
  const int64_t length = scan.lines.length;
  const Tensor rows = lines_as_rows(scan);
  parallel_for(scan.lines.count, grain_for(8 * length), [&](int64_t begin, int64_t end) {
    // The second reading finds the place, which spares a copy of the line.
    SortKeys first_reading(rows, begin * length, false);
    SortKeys second_reading(rows, begin * length, false);
    const ScratchArray<int64_t> keys(length);
    for (int64_t line = begin; line < end; ++line) {
      for (int64_t* next = keys.data(); next < keys.data() + length;)
        next = std::ranges::copy(first_reading.next(keys.data() + length - next), next).out;
      auto [wanted, earlier_ties] = key_of_rank(std::span(keys.data(), length), rank);
      int64_t found = 0;
      for (int64_t position = 0; position < length;) {
        for (const int64_t key : second_reading.next(length - position)) {
          earlier_ties -= static_cast<int64_t>(key == wanted);
          found += static_cast<int64_t>(earlier_ties >= 0);
          ++position;
        }
      }
      out[line] = found;
    }
  });
}

}  // namespace

extern const ScanMethod kScanLines{"scan_lines",
                                   nullptr,
                                   cumsum_lines,
                                   cumprod_lines,
                                   find_records_in_lines,
                                   recur_along_lines,
                                   multiply_lines,
                                   multiply_others_in_lines,
                                   sort_lines,
                                   find_rank_in_lines};

}  // namespace reel::detail::cpu
