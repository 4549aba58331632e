// Sums of groups of rows. Each is a left fold, with the CPU's bits, so its additions cannot be
// shared out. But its loads can, and they take a hundred times as long.

#include <cmath>

#include <reel/backend/internal/visit.h>
#include <reel/backend/vector_loops.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/cuda/views.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/row_groups.h>

namespace reel::detail::gpu {
namespace {

// The rows that a thread asks for before it waits for the first.
constexpr int kAhead = 4;

// Unlike 0, it leaves -0 as it is.
template <class T>
constexpr Pack<T> nothing_to_add() {
  return {{-T{0}, -T{0}, -T{0}, -T{0}}};
}

template <class T>
struct Groups {
  // One pack of the terms `first`, `first + step` and so on, as far as they are before `end`.
  __device__ std::array<Pack<T>, kAhead> terms(int64_t first, int64_t step, int64_t end,
                                               const RowPacks::Place& at) const {
    std::array<int64_t, kAhead> rows;
    simd::unroll<kAhead>(
        [&](int i) { rows[i] = first + i * step < end ? ids[first + i * step] : -1; });
    std::array<Pack<T>, kAhead> loaded;
    simd::unroll<kAhead>([&](int i) {
      loaded[i] = rows[i] < 0 ? nothing_to_add<T>()
                              : load_floats<T>(table_dtype, table,
                                               rows[i] * packs.width() + at.column, at.count);
    });
    if (factors == nullptr) return loaded;
    simd::unroll<kAhead>([&](int i) {
      if (rows[i] >= 0)
        loaded[i] =
            each([&](T x) { return rounded(row_times(x, factors[first + i * step])); }, loaded[i]);
    });
    return loaded;
  }

  __device__ T rounded(T x) const {
    if constexpr (std::is_same_v<T, float>) {
      if (is_half(table_dtype)) return widen(table_dtype, narrow(table_dtype, x));
    }
    return x;
  }

  // Of a group of that many terms.
  __device__ void store_sums(int64_t offset, int size, int64_t terms, Pack<T> totals) const {
    if (takes_means && terms > 1)
      totals = each([&](T x) { return x / static_cast<T>(terms); }, totals);
    store_floats(sums_dtype, sums, offset, size, totals);
  }

  RowPacks packs;
  const void* table;
  const int64_t *ids, *starts;
  const T* factors;  // May be null.
  int64_t count;
  int64_t long_from;  // The fewest terms of a long group.
  void* sums;
  DType table_dtype, sums_dtype;
  bool takes_means;
};

// A thread takes one pack of one group.
template <class T>
void sum_short_groups(Device device, const Groups<T>& groups) {
  for_each(device, groups.packs.count_for(groups.count), [=] __device__(int64_t pack) {
    const RowPacks::Place at = groups.packs[pack];
    const int64_t begin = groups.starts[at.row];
    const int64_t end = groups.starts[at.row + 1];
    if (end - begin >= groups.long_from) return;
    Pack<T> total = begin == end ? Pack<T>{} : nothing_to_add<T>();
    for (int64_t first = begin; first < end; first += kAhead) {
      const std::array terms = groups.terms(first, 1, end, at);
      simd::unroll<kAhead>([&](int i) { total = total + terms[i]; });
    }
    groups.store_sums(at.row * groups.packs.width() + at.column, at.count, end - begin, total);
  });
}

// A team loads one pack of one group, and one of its threads adds up each element. The host does
// not know the long groups, but each holds a term whose number is a multiple of `long_from`. So
// there are teams for each such term, and those of a group's first take it.
template <class T>
void sum_long_groups(Device device, const Groups<T>& groups, int64_t terms) {
  const int64_t teams = groups.packs.count_for(ceil_div(terms, groups.long_from));
  for_each_team(
      device, teams, length_for_terms(kMostThreads), [=] __device__(int64_t item, Team team) {
        const RowPacks::Place at = groups.packs[item];
        const int64_t term = at.row * groups.long_from;
        const int64_t group =
            partition_point(groups.count, [&](int64_t i) { return groups.starts[i + 1] <= term; });
        if (group == groups.count) return;
        const int64_t begin = groups.starts[group];
        const int64_t end = groups.starts[group + 1];
        if (end - begin < groups.long_from || term - begin >= groups.long_from) return;

        constexpr int kStaged = kAhead * kMostThreads;
        __shared__ Pack<T> staged[kStaged];  // NOLINT(modernize-avoid-c-arrays)
        T total = -T{0};
        std::array next = groups.terms(begin + team.rank, team.size, end, at);
        for (int64_t first = begin; first < end; first += kStaged) {
          simd::unroll<kAhead>([&](int i) { staged[i * team.size + team.rank] = next[i]; });
          __syncthreads();
          next = groups.terms(first + kStaged + team.rank, team.size, end, at);
          for (int i = 0; team.rank < at.count && i < kStaged && i < end - first; i += kWarp)
            simd::unroll<kWarp>([&](int j) { total += staged[i + j][team.rank]; });
          __syncthreads();
        }
        if (team.rank < at.count)
          groups.store_sums(group * groups.packs.width() + at.column + team.rank, 1, end - begin,
                            {{total}});
      });
}

}  // namespace

void sum_groups_into(const Tensor& out, const Tensor& table, const Tensor& ids,
                     const Tensor& starts, bool takes_means, const Tensor& factors) {
  // It balances the longest short group against the teams that find nothing to do.
  const auto long_from = std::max<int64_t>(128, std::llround(std::sqrt(ids.numel())));
  visit_real(widened(out.dtype()), [&]<class T>() {
    const Groups<T> groups{RowPacks(row_width(out.shape())),
                           table.raw_data(),
                           input<int64_t>(ids),
                           input<int64_t>(starts),
                           factors.defined() ? input<T>(factors) : nullptr,
                           out.shape()[0],
                           long_from,
                           out.output_bytes(),
                           table.dtype(),
                           out.dtype(),
                           takes_means};
    sum_short_groups(out.device(), groups);
    if (ids.numel() >= long_from) sum_long_groups(out.device(), groups, ids.numel());
  });
}

}  // namespace reel::detail::gpu
