// As in a matrix product, a strip of `right` that is one vector wide stays in the first-level
// cache, and meets a few rows of `left` at a time.

#include <reel/kernels/distances.h>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>

namespace reel::detail::cpu {
namespace {

// A thread's piece of work has at most this many rows and columns, and a strip this depth.
constexpr int64_t kPatchRows = 64, kPatchColumns = 256, kStripDepth = 256;

template <class T>
struct DistancePatch {
  const T *left, *right, *origins;
  T* out;
  int64_t rows, columns, depth;
  int64_t stride;  // Of all but `left`.
};

// Adds the terms from `first` on to the columns `at`.
template <bool HasOrigins, class V, class T>
void add_distance_strip(const DistancePatch<T>& p, int64_t first, const auto& at) {
  constexpr int kRows = sizeof(V) == 64 ? 8 : 6;
  const int64_t count = std::min(kStripDepth, p.depth - first);
  alignas(sizeof(V)) std::array<T, kStripDepth * V::kLanes> strip;
  for (int64_t k = 0; k < count; ++k)
    at.load(p.right + (first + k) * p.stride).store(&strip[k * V::kLanes]);

  for (int64_t top = 0; top < p.rows; top += kRows) {
    std::array<const T*, kRows> lefts;
    std::array<V, kRows> sums;
    [[maybe_unused]] std::array<V, kRows> origins;
    simd::unroll<kRows>([&](auto i) {
      const int64_t row = std::min(top + i, p.rows - 1);
      lefts[i] = p.left + row * p.depth + first;
      if constexpr (HasOrigins) origins[i] = at.load(p.origins + row * p.stride);
    });
    for (int64_t k = 0; k < count; ++k) {
      const V right = V::load(&strip[k * V::kLanes]);
      simd::unroll<kRows>([&](auto i) {
        const V left = lefts[i][k];
        const V offset = (HasOrigins ? origins[i] : left) - right;
        sums[i] = mul_add(HasOrigins ? left : offset, offset, sums[i]);
      });
    }
    simd::unroll<kRows>([&](auto i) {
      if (top + i >= p.rows) return;
      T* const out = p.out + (top + i) * p.stride;
      const V total = first == 0 ? sums[i] : sums[i] + at.load(out);
      at.store(out, !HasOrigins && first + count == p.depth ? sqrt(total) : total);
    });
  }
}

template <bool HasOrigins, class T>
void run_distance_patch(const DistancePatch<T>& patch) {
  simd::vectorize<T>([patch]<class V>() {
    for (int64_t first = 0; first < patch.depth; first += kStripDepth) {
      simd::for_each_vector<V>(
          patch.columns, [&](auto at) { add_distance_strip<HasOrigins, V>(patch, first, at); });
    }
  });
}

template <class T>
void run_distance_patches(const DistanceProblem& p) {
  const T* const left = p.left.data<T>();
  const T* const right = p.right.data<T>();
  const T* const origins = p.origins.defined() ? p.origins.data<T>() : nullptr;
  T* const out = p.out.output_data<T>();
  const int64_t rows = p.rows();
  const int64_t columns = p.columns();
  const int64_t depth = p.depth();
  const int64_t down = (rows - 1) / kPatchRows + 1;
  const int64_t across = (columns - 1) / kPatchColumns + 1;
  const int64_t cost =
      std::min(rows, kPatchRows) * std::min(columns, kPatchColumns) * (depth / 8 + 1);
  parallel_for(p.batch() * down * across, grain_for(cost), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t sample = item / across / down;
      const int64_t top = item / across % down * kPatchRows;
      const int64_t column = item % across * kPatchColumns;
      const int64_t row = sample * rows + top;
      const DistancePatch<T> patch{
          .left = left + row * depth,
          .right = right + sample * depth * columns + column,
          .origins = origins == nullptr ? nullptr : origins + row * columns + column,
          .out = out + row * columns + column,
          .rows = std::min(kPatchRows, rows - top),
          .columns = std::min(kPatchColumns, columns - column),
          .depth = depth,
          .stride = columns};
      origins == nullptr ? run_distance_patch<false>(patch) : run_distance_patch<true>(patch);
    }
  });
}

void distances_by_strips(const DistanceProblem& p) {
  visit_real(p.out.dtype(), [&]<class T>() { run_distance_patches<T>(p); });
}

}  // namespace

extern const DistanceMethod kDistancesByStrips{"strips", nullptr, distances_by_strips};

}  // namespace reel::detail::cpu
