#pragma once

#include <algorithm>

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/simd.h>

// What the products over panels share: the panels' form, and the sums that stay in registers.
namespace reel::detail {

/// 12 sums, 2 vectors of b and 1 number of a fit 16 registers.
inline constexpr int kPanelRows = 6;

template <class V>
inline constexpr int64_t kPanelWidth = 2 * V::kLanes;

/// A block of panels stays in the second-level cache.
inline constexpr int64_t kPanelBlockBytes = int64_t{256} << 10;

/// Copies b [rows, columns] to panels that start `panel_stride` apart, and pads the last with
/// zeros.
template <class V, class T>
void pack_panels(const Matrix<T>& b, int64_t rows, int64_t columns, T* packed,
                 int64_t panel_stride) {
  constexpr int64_t kWidth = kPanelWidth<V>;
  const int64_t whole = columns / kWidth;
  const int64_t rest = columns % kWidth;
  V::run([=]<class>() {
    if (rest > 0) std::fill_n(packed + whole * panel_stride, rows * kWidth, 0);
    if (b.column_stride != 1) {
      for (int64_t j = 0; j < columns; j += kWidth) {
        pack_transposed(b.from(0, j).transposed(), std::min(kWidth, columns - j), rows,
                        packed + j / kWidth * panel_stride, kWidth);
      }
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* from = b.at(row, 0);
      T* to = packed + row * kWidth;
      for (int64_t panel = 0; panel < whole; ++panel, from += kWidth, to += panel_stride) {
        V::load(from).store(to);
        V::load(from + V::kLanes).store(to + V::kLanes);
      }
      simd::for_each_vector<V>(rest, [&](auto at) { at.load(from).store(to + at.offset); });
    }
  });
}

/// A few rows of a product, in one panel's columns or in the first half of them.
template <class V, int Rows, int Vectors>
class ProductTile {
  using T = typename V::Scalar;

 public:
  /// Adds the outer product of the numbers `a(i)` and a row of a panel.
  template <class Column>
  void add(const Column& a, const T* panel_row) {
    std::array<V, Vectors> b;
    simd::unroll<Vectors>([&](auto j) { b[j] = V::load(panel_row + j * V::kLanes); });
    simd::unroll<Rows>([&](auto i) {
      const V factor = a(i);
      simd::unroll<Vectors>([&](auto j) { sums_[i][j] = mul_add(factor, b[j], sums_[i][j]); });
    });
  }

  /// Writes row i to `c(i)`, on top of what is there with `accumulate`, and else of the bias.
  template <class Row>
  void write(const Row& c, int64_t rows, int64_t columns, bool accumulate, const T* bias) const {
    if (rows >= Rows && columns >= Vectors * V::kLanes) return write_whole(c, accumulate, bias);
    // At an edge, by way of memory, so that this rare case needs little code.
    std::array<T, Rows * Vectors * V::kLanes> spilled;
    const auto spilled_row = [&](int64_t i) { return spilled.data() + i * Vectors * V::kLanes; };
    write_whole(spilled_row, false, nullptr);
    for (int i = 0; i < std::min<int64_t>(rows, Rows); ++i) {
      const T* start = accumulate ? c(i) : bias;
      simd::for_each_vector<V>(std::min(columns, Vectors * V::kLanes), [&](auto at) {
        const V sum = V::load(spilled_row(i) + at.offset);
        at.store(c(i), start == nullptr ? sum : sum + at.load(start));
      });
    }
  }

 private:
  template <class Row>
  void write_whole(const Row& c, bool accumulate, const T* bias) const {
    simd::unroll<Rows>([&](auto i) {
      T* row = c(i);
      const T* start = accumulate ? row : bias;
      simd::unroll<Vectors>([&](auto j) {
        const simd::Whole<V> at{j * V::kLanes};
        at.store(row, accumulate || bias != nullptr ? sums_[i][j] + at.load(start) : sums_[i][j]);
      });
    });
  }

  std::array<std::array<V, Vectors>, Rows> sums_;
};

}  // namespace reel::detail
