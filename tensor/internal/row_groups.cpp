#include <reel/tensor/internal/row_groups.h>

#include <algorithm>
#include <array>
#include <atomic>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/prefetch.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/internal/float_arrays.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// The work of summing groups of rows, as tiles: one group's rows, in one band of columns. They lie
// on a line, each as long as its group, so threads that share the line out evenly get equal work,
// and a group that holds most of the rows is split between them by columns.
class Tiles {
 public:
  Tiles(std::span<const int64_t> starts, int64_t width)
      : starts_(starts), width_(width), bands_(ceil_div(width, kBand)) {}

  int64_t length() const { return start_of(groups()); }
  static constexpr int64_t grain() { return grain_for(kBand); }

  // Calls `body(group, first column, end column)` for the tiles that start in [begin, end).
  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t group = group_at(begin); start_of(group) < end; ++group) {
      const int64_t start = start_of(group);
      const int64_t stop = start_of(group + 1);
      const auto column_at = [&](int64_t place) {
        return std::min(width_, ceil_div((place - start) * bands_, stop - start) * kBand);
      };
      const int64_t first = begin <= start ? 0 : column_at(begin);
      const int64_t last = end >= stop ? width_ : column_at(end);
      if (first < last) body(group, first, last);
    }
  }

 private:
  static constexpr int64_t kBand = 32;

  int64_t groups() const { return std::ssize(starts_) - 1; }
  // Writing a group's sum counts as one more row.
  int64_t start_of(int64_t group) const { return (starts_[group] + group) * bands_; }
  int64_t group_at(int64_t place) const {
    const auto has_begun = [&](const int64_t& start) {
      return start_of(&start - starts_.data()) <= place;
    };
    return std::partition_point(starts_.begin(), starts_.end(), has_begun) - starts_.begin() - 1;
  }

  std::span<const int64_t> starts_;
  int64_t width_, bands_;
};

// Calls `take(at, sum)` for each vector of the columns [column, end) of the sum of the rows
// [first, last), of which there is at least one. The sums stay in registers, up to eight at a time.
template <class V, class Element, class Take>
void fold_rows(std::span<const RowRef> rows, int64_t first, int64_t last, int64_t column,
               int64_t end, const Take& take) {
  constexpr int64_t kAhead = 2 * kPrefetchDistance;
  const auto sweep = [&]<int Vectors>(const auto& at) {
    const auto term = [&](int64_t i) {
      if (i + kAhead < std::ssize(rows)) {
        prefetch_row(reinterpret_cast<const Element*>(rows[i + kAhead].data) + column,
                     Vectors * V::kLanes * sizeof(Element));
      }
      return reinterpret_cast<const Element*>(rows[i].data);
    };
    std::array<V, Vectors> sums;
    const Element* row = term(first);
    simd::unroll<Vectors>([&](auto k) { sums[k] = at(k).load(row); });
    for (int64_t i = first + 1; i < last; ++i) {
      row = term(i);
      simd::unroll<Vectors>([&](auto k) { sums[k] = sums[k] + at(k).load(row); });
    }
    simd::unroll<Vectors>([&](auto k) { take(at(k), sums[k]); });
    column += Vectors * V::kLanes;
  };
  simd::unroll<4>([&](auto halvings) {
    constexpr int kVectors = 8 >> halvings;
    while (end - column >= kVectors * V::kLanes)
      sweep.template operator()<kVectors>(
          [&](int k) { return simd::Whole<V>{column + k * V::kLanes}; });
  });
  if (column < end)
    sweep.template operator()<1>([&](int /*k*/) { return simd::Tail<V>{column, end - column}; });
}

template <class Element>
bool sum_groups(const Tensor& out, std::span<const RowRef> rows, std::span<const int64_t> starts,
                bool takes_means) {
  using T = Widened<Element>;
  const int64_t width = row_width(out.shape());
  const bool is_narrow = is_half(out.dtype());
  const T modest = out.dtype() == DType::f16 ? 0x1p15 : 0x1p26;
  void* const sums = out.output_bytes();
  const Tiles tiles(starts, width);
  std::atomic<bool> are_modest = true;
  parallel_for(tiles.length(), Tiles::grain(), [&](int64_t begin, int64_t end) {
    const T size = simd::vectorize<T>([=]<class V>() {
      V sizes = 0;
      tiles.for_each(begin, end, [&](int64_t group, int64_t column, int64_t last) {
        const int64_t count = starts[group + 1] - starts[group];
        V own = 0;
        const auto store = [&](auto at, V sum) {
          if (takes_means && count > 1) sum = sum / count;
          own = own + abs(sum);
          if (!std::is_same_v<Element, T> && is_narrow)
            return at.store(static_cast<Element*>(sums) + group * width, sum);
          at.store(static_cast<T*>(sums) + group * width, sum);
        };
        if (count == 0) {
          return simd::for_each_vector<V>(last - column, [&](auto at) {
            at.offset += column;
            store(at, V(0));
          });
        }
        fold_rows<V, Element>(rows, starts[group], starts[group + 1], column, last, store);
        sizes = sizes + own;
      });
      return sizes.sum_of_lanes();
    });
    if (!(size < modest)) are_modest = false;
  });
  return are_modest;
}

template <class Element, class T = Widened<Element>>
void sum_scaled_groups(const Tensor& out, std::span<const ScaledRow> rows,
                       std::span<const int64_t> starts) {
  const int64_t width = row_width(out.shape());
  const FloatsOut<T> sums(out);
  const Tiles tiles(starts, width);
  parallel_for(tiles.length(), Tiles::grain(), [&](int64_t begin, int64_t end) {
    const ScratchArray<T> buffer(width);
    simd::autovectorize([&] {
      tiles.for_each(begin, end, [&](int64_t group, int64_t column, int64_t last) {
        T* sum = sums.start(group * width + column, buffer.data());
        std::fill_n(sum, last - column, -T{0});
        for (int64_t i = starts[group]; i < starts[group + 1]; ++i) {
          const auto* row = reinterpret_cast<const Element*>(rows[i].data) + column;
          const auto factor = static_cast<T>(rows[i].factor);
          for (int64_t k = 0; k < last - column; ++k) {
            if constexpr (std::is_same_v<Element, T>) {
              sum[k] += row_times(row[k], factor);
            } else {
              const T product = row_times(simd::half_bits::widened(row[k]), factor);
              sum[k] += simd::half_bits::widened(simd::half_bits::narrowed<Element>(product));
            }
          }
        }
        sums.finish(group * width + column, last - column, sum);
      });
    });
  });
}

}  // namespace

RowSource::RowSource(const Tensor& values) : values_(values) {
  const Layout row(values.shape().part(1, values.rank()), values.strides().subspan(1));
  // The gradient of a sum is one row over and over, and needs no more than that.
  const bool repeats = values.strides()[0] == 0;
  if (!row.is_contiguous()) values_ = (repeats ? values.slice(0, 0, 1) : values).contiguous();
  first_ = static_cast<const std::byte*>(values_.raw_data());
  const auto element = static_cast<int64_t>(size_of(values.dtype()));
  stride_ = repeats || values.numel() == 0 ? 0 : values_.strides()[0] * element;
}

bool sum_groups_into(const Tensor& out, DType dtype, std::span<const RowRef> rows,
                     std::span<const int64_t> starts, bool takes_means) {
  return visit_float(
      dtype, [&]<class Element>() { return sum_groups<Element>(out, rows, starts, takes_means); });
}

void RowGroups::sum(int64_t first, int64_t count, void* out) const {
  visit_float(dtype, [&]<class Element>() {
    simd::vectorize<Widened<Element>>([=, *this]<class V>() {
      auto* row = static_cast<Element*>(out);
      for (int64_t group = first; group < first + count; ++group, row += width) {
        fold_rows<V, Element>(rows, starts[group], starts[group + 1], 0, width,
                              [&](auto at, const V& sum) { at.store(row, sum); });
      }
    });
  });
}

double factor_at(const Tensor& factors, int64_t index) {
  if (!factors.defined()) return 1;
  return visit_real(factors.dtype(), [&]<class T>() -> double {
    return static_cast<const T*>(factors.raw_data())[index];
  });
}

void sum_scaled_groups_into(const Tensor& out, DType dtype, std::span<const ScaledRow> rows,
                            std::span<const int64_t> starts) {
  visit_float(dtype, [&]<class Element>() { sum_scaled_groups<Element>(out, rows, starts); });
}

}  // namespace reel::detail
