// A thread for a few rows of one column. Its neighbours read the same numbers of `left`, and the
// next ones of `right`.

#include <algorithm>
#include <cmath>

#include <reel/backend/internal/visit.h>
#include <reel/backend/vector_loops.h>
#include <reel/kernels/distances.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

constexpr int kDistanceRows = 8;

template <class T, bool HasOrigins>
struct DistanceColumn {
  __device__ void operator()(int64_t item) const {
    constexpr int64_t kBlock = 256;  // A long sum stays accurate in blocks.
    const int64_t column = item % columns;
    const int64_t sample = item / columns / groups;
    const int64_t top = item / columns % groups * kDistanceRows;
    const auto row = [&](int i) { return sample * rows + std::min(top + i, rows - 1); };
    std::array<T, kDistanceRows> own{};
    std::array<T, kDistanceRows> totals{};
    if (HasOrigins)
      simd::unroll<kDistanceRows>([&](int i) { own[i] = origins[row(i) * columns + column]; });
    for (int64_t first = 0; first < depth; first += kBlock) {
      std::array<T, kDistanceRows> sums{};
      for (int64_t k = first; k < std::min(first + kBlock, depth); ++k) {
        const T other = right[(sample * depth + k) * columns + column];
        simd::unroll<kDistanceRows>([&](int i) {
          const T x = left[row(i) * depth + k];
          sums[i] += HasOrigins ? x * (own[i] - other) : (x - other) * (x - other);
        });
      }
      simd::unroll<kDistanceRows>([&](int i) { totals[i] += sums[i]; });
    }
    simd::unroll<kDistanceRows>([&](int i) {
      if (top + i < rows)
        out[row(i) * columns + column] = HasOrigins ? totals[i] : std::sqrt(totals[i]);
    });
  }

  const T *left, *right, *origins;
  T* out;
  int64_t rows, columns, depth, groups;
};

template <class T, bool HasOrigins>
void run_distance_columns(const DistanceProblem& p) {
  const int64_t groups = (p.rows() - 1) / kDistanceRows + 1;
  for_each(p.out.device(), p.batch() * groups * p.columns(),
           DistanceColumn<T, HasOrigins>{
               input<T>(p.left), input<T>(p.right), HasOrigins ? input<T>(p.origins) : nullptr,
               output<T>(p.out), p.rows(), p.columns(), p.depth(), groups});
}

void distances_by_columns(const DistanceProblem& p) {
  visit_real(p.out.dtype(), [&]<class T>() {
    p.origins.defined() ? run_distance_columns<T, true>(p) : run_distance_columns<T, false>(p);
  });
}

}  // namespace

extern const DistanceMethod kDistancesByColumns{"columns", nullptr, distances_by_columns};

}  // namespace reel::detail::gpu
