#pragma once

#include <algorithm>

#include <reel/backend/cpu/pair_dots.h>
#include <reel/backend/cpu/simd.h>

// The innermost part of the products over panels: the sums that stay in registers, and the one
// operation that a step applies to each.
namespace reel::detail {

/// 12 sums, 2 vectors of b and 1 number of a fit x86's 16 registers. ARM has 32, and its widest
/// cores need 16 sums: they start four multiply-adds a cycle, which each take four.
inline constexpr int kPanelRows = HWY_ARCH_ARM_A64 == 1 ? 8 : 6;

/// A step over one number.
struct MulAdd {
  static constexpr int kVectors = 2;
  template <class V>
  static V add(const V& a, const V& b, const V& sums) {
    return mul_add(a, b, sums);
  }
};

/// A step over a pair of bf16, for 32 registers. Two instructions a cycle that each take six need
/// 12 sums; with 24, the 10 loads of a step also leave the load ports half idle.
template <bool IsNative>
struct PairDot {
  static constexpr int kVectors = 4;
  template <class V>
  static V add(const V& a, const V& b, const V& sums) {
    if constexpr (IsNative) {
      return V::vdpbf16ps(a, b, sums);
    } else {
      std::array<std::array<float, V::kLanes>, 3> lanes;
      a.store(lanes[0].data());
      b.store(lanes[1].data());
      sums.store(lanes[2].data());
      emulate_pair_dots(lanes[0].data(), lanes[1].data(), lanes[2].data(), V::kLanes);
      return V::load(lanes[2].data());
    }
  }
};

/// Calls `kernel<V, Dot>()` as `simd::vectorize` would. Needs `has_pair_dots()`.
template <class Kernel>
void with_pair_dot(const Kernel& kernel) {
  if (are_pair_dots_emulated()) {
    return simd::vectorize<float>(
        [kernel]<class V>() { kernel.template operator()<V, PairDot<false>>(); });
  }
  simd::vectorize<float>([kernel]<class V>() {
    if constexpr (requires { &V::vdpbf16ps; }) kernel.template operator()<V, PairDot<true>>();
  });
}

template <class V, class Dot = MulAdd>
inline constexpr int64_t kPanelWidth = Dot::kVectors * V::kLanes;

/// A block of panels stays in the second-level cache.
inline constexpr int64_t kPanelBlockBytes = int64_t{256} << 10;

/// A few rows of a product, in one panel's columns or in the first of them.
template <class V, int Rows, int Vectors, class Dot = MulAdd>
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
      simd::unroll<Vectors>([&](auto j) { sums_[i][j] = Dot::add(factor, b[j], sums_[i][j]); });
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
