#include <reel/tensor/internal/sums.h>

#include <algorithm>
#include <array>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/prefetch.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/integers.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/float_arrays.h>
#include <reel/tensor/internal/indexing.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/row_groups.h>

namespace reel::detail {
namespace {

// More streams than this at once, and the processor's prefetchers lose track of them.
constexpr int kArraysPerSweep = 6;

// out = term(0) + term(1) + ..., over `length` numbers. Each sweep adds several terms, and `out` is
// short enough to stay in the cache between sweeps. `out` may be one of the first two terms.
template <class V, class T, class Term>
void fold_arrays(T* out, int64_t length, int64_t count, const Term& term) {
  const T* total = term(0);
  int64_t next = 1;
  do {
    std::array<const T*, kArraysPerSweep - 1> terms{};
    int arrays = 1;
    for (; arrays < kArraysPerSweep && next < count; ++arrays) terms[arrays - 1] = term(next++);
    simd::with_constant<kArraysPerSweep>(arrays, [&]<int Arrays>() {
      simd::for_each_vector<V>(length, [&](auto at) {
        V sum = at.load(total);
        simd::unroll<Arrays - 1>([&](auto i) { sum = sum + at.load(terms[i]); });
        at.store(out, sum);
      });
    });
    total = out;
  } while (next < count);
}

constexpr int64_t kSumBlock = 2048;

template <class T>
bool is_readable(const Tensor& term) {
  return term.is_contiguous() && term.dtype() == dtype_of<T>();
}

// Of elements [begin, end). Terms that cannot be read in place take turns in a few small buffers.
// Without any, a block fills a part of the second-level cache, as memory is faster in long runs.
template <class T>
void sum_range(const FloatsOut<T>& out, std::span<const Tensor* const> terms, int64_t begin,
               int64_t end) {
  const bool is_long =
      end - begin > kSumBlock && !out.is_narrow() &&
      std::ranges::all_of(terms, [](const Tensor* term) { return is_readable<T>(*term); });
  const int64_t block = is_long ? (128 << 10) / sizeof(T) : kSumBlock;
  simd::vectorize<T>([=]<class V>() {
    std::array<std::array<T, kSumBlock>, kArraysPerSweep + 1> buffers;
    for (int64_t first = begin; first < end; first += block) {
      const int64_t length = std::min(block, end - first);
      T* sums = out.start(first, buffers.back().data());
      fold_arrays<V>(sums, length, std::ssize(terms), [&](int64_t i) -> const T* {
        const Tensor& term = *terms[i];
        T* buffer = buffers[i % kArraysPerSweep].data();
        if (term.is_contiguous() && widened(term.dtype()) == dtype_of<T>())
          return FloatsIn<T>(term).read(first, length, buffer);
        gather_as(dtype_of<T>(), term, first, length, buffer);
        return buffer;
      });
      out.finish(first, length, sums);
    }
  });
}

[[gnu::noinline]] void sum_in_order_of(const Tensor& out, std::span<const Tensor* const> terms) {
  const AxisOrder order = AxisOrder::of(out);
  ScratchVector<Tensor> arranged;
  ScratchVector<const Tensor*> list;
  arranged.reserve(terms.size());
  for (const Tensor* term : terms) list.push_back(&arranged.emplace_back(order.arrange(*term)));
  sum_into(order.arrange(out), list);
}

// On a Zen 3, memory serves a few streams at once faster than one, so two long arrays are added in
// four places in turn. On a Zen 5 one stream is faster; AVX-512 stands for that kind of processor.
template <class T>
void add_long_arrays(T* out, const T* a, const T* b, int64_t count) {
  if (simd::active_set() == InstructionSet::avx512)
    return add_arrays(dtype_of<T>(), out, a, b, count);
  constexpr int64_t kPlaces = 4;
  constexpr int64_t kTurn = 2 * kAlignment / sizeof(T);
  constexpr int64_t kAhead = 8 * kTurn;
  const int64_t apart = std::max<int64_t>(count - kAhead, 0) / (kPlaces * kTurn) * kTurn;
  simd::vectorize<T>([=]<class V>() {
    for (int64_t first = 0; first < apart; first += kTurn) {
      for (int64_t i = first; i < kPlaces * apart; i += apart) {
        prefetch_row(b + i + kAhead, kTurn * sizeof(T));
        simd::for_each_vector<V>(
            kTurn, [&](auto at) { at.store(out + i, at.load(a + i) + at.load(b + i)); });
      }
    }
  });
  const int64_t done = kPlaces * apart;
  add_arrays(dtype_of<T>(), out + done, a + done, b + done, count - done);
}

template <class Element>
void add_two(const Tensor& out, const Element* a, const Element* b) {
  auto* sums = static_cast<Element*>(out.output_bytes());
  const int64_t count = out.numel();
  if (is_real(dtype_of<Element>()) && count < 2 * kGrain)
    return add_arrays(dtype_of<Element>(), sums, a, b, count);
  parallel_for(ceil_div(count, kSumBlock), grain_for(kSumBlock), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kSumBlock;
    const int64_t length = std::min(end * kSumBlock, count) - first;
    if constexpr (is_real(dtype_of<Element>())) {
      add_long_arrays(sums + first, a + first, b + first, length);
    } else {
      simd::vectorize<float>([=]<class V>() {
        simd::for_each_vector<V>(length, [&](auto at) {
          at.store(sums + first, at.load(a + first) + at.load(b + first));
        });
      });
    }
  });
}

template <class Element, class T = Widened<Element>>
void add_rows(T* total, int64_t width, std::span<const int64_t> ids, const RowSource& values) {
  parallel_for(std::ssize(ids), grain_for(width), [&](int64_t begin, int64_t end) {
    simd::vectorize<T>([=, &values]<class V>() {
      for (int64_t i = begin; i < end; ++i) {
        if (i + kPrefetchDistance < end) {
          prefetch_row(total + ids[i + kPrefetchDistance] * width, width * sizeof(T));
        }
        T* row = total + ids[i] * width;
        const auto* term = reinterpret_cast<const Element*>(values[i]);
        simd::for_each_vector<V>(width,
                                 [&](auto at) { at.store(row, at.load(row) + at.load(term)); });
      }
    });
  });
}

}  // namespace

void add_arrays(DType dtype, void* out, const void* a, const void* b, int64_t count) {
  visit_real(dtype, [&]<class T>() {
    simd::vectorize<T>([=]<class V>() {
      simd::for_each_vector<V>(count, [&](auto at) {
        at.store(static_cast<T*>(out),
                 at.load(static_cast<const T*>(a)) + at.load(static_cast<const T*>(b)));
      });
    });
  });
}

void sum_into(const Tensor& out, std::span<const Tensor* const> terms) {
  if (!out.is_contiguous()) return sum_in_order_of(out, terms);
  REEL_ON_GPU(out) return gpu::sum_into(out, terms);
  visit_float(out.dtype(), [&]<class Element>() {
    using T = Widened<Element>;
    const int64_t count = out.numel();
    if (terms.size() == 2 && is_readable<Element>(*terms[0]) && is_readable<Element>(*terms[1])) {
      return add_two(out, static_cast<const Element*>(terms[0]->raw_data()),
                     static_cast<const Element*>(terms[1]->raw_data()));
    }
    const FloatsOut<T> sums(out);
    if (count <= kSumBlock) return sum_range(sums, terms, 0, count);
    parallel_for(ceil_div(count, kSumBlock), grain_for(kSumBlock * (std::ssize(terms) - 1)),
                 [&](int64_t begin, int64_t end) {
                   sum_range(sums, terms, begin * kSumBlock, std::min(end * kSumBlock, count));
                 });
  });
}

void add_widened_into(const Tensor& total, const Tensor& term) {
  if (is_gapless(total) && !may_overlap(total, term))
    return sum_into(total, std::array{&total, &term});
  const Tensor sum = empty_as(total, total.dtype());
  sum_into(sum, std::array{&total, &term});
  total.copy_from(sum);
}

void add_merged_rows_into(const Tensor& total, const SelectedRows& merged) {
  REEL_ON_GPU(total) return gpu::add_merged_rows_into(total, merged);
  const RowSource values(merged.values());
  visit_float(merged.dtype(), [&]<class Element>() {
    add_rows<Element>(total.output_data<Widened<Element>>(), row_width(total.shape()),
                      ids_of(merged.rows()), values);
  });
}

}  // namespace reel::detail
