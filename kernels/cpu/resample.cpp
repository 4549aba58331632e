// A *line* is the memory inside the resampled axis, and a result is a sum of whole lines. Where
// lines are shorter than a vector, as along the last axis, a block of rows is transposed first.

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/resample.h>
#include <reel/tensor/internal/float_arrays.h>
#include <reel/tensor/internal/order.h>

namespace reel::detail::cpu {
namespace {

constexpr int64_t kResampledRows = 16;

// Writes the lines of the results in [first, last), one after another.
template <class T>
void mix_lines(const Taps& taps, const T* sources, int64_t width, int64_t first, int64_t last,
               T* results) {
  simd::vectorize<T>([=, starts = taps.starts.data(), list = taps.list.data()]<class V>() {
    for (int64_t result = first; result < last; ++result) {
      const Tap* begin = list + starts[result];
      const Tap* end = list + starts[result + 1];
      const auto mix = [&]<int Count>(auto at) {
        std::array<V, Count> totals;
        totals.fill(-0.0);  // Unlike 0, it leaves -0 as it is.
        for (const Tap* tap = begin; tap != end; ++tap) {
          const T* line = sources + tap->source * width;
          simd::unroll<Count>([&](int i) {
            totals[i] = mul_add(V(tap->weight), at.load(line + i * V::kLanes), totals[i]);
          });
        }
        T* line = results + (result - first) * width;
        simd::unroll<Count>([&](int i) { at.store(line + i * V::kLanes, totals[i]); });
      };
      int64_t done = 0;
      for (; done + 4 * V::kLanes <= width; done += 4 * V::kLanes)
        mix.template operator()<4>(simd::Whole<V>{done});
      simd::for_each_vector<V>(width - done, [&](auto at) {
        at.offset += done;
        mix.template operator()<1>(at);
      });
    }
  });
}

template <class T>
void resample_lines(const ResampleProblem& p) {
  const Tensor wide = memory_of(p.x).to(dtype_of<T>());
  const T* x = wide.data<T>();
  const FloatsOut<T> y(p.y);
  const int64_t width = p.extents.inner;
  const int64_t results = p.taps.results();
  const int64_t at_once = std::clamp<int64_t>(4096 / width, 1, results);
  const int64_t cost = width * (std::ssize(p.taps.list) / results + 1);
  parallel_for(p.extents.outer * results, grain_for(cost), [&](int64_t line, int64_t end) {
    const ScratchArray<T> buffer(y.is_narrow() ? at_once * width : 1);
    while (line < end) {
      const int64_t first = line % results;
      const int64_t count = std::min({at_once, results - first, end - line});
      mix_lines(p.taps, x + line / results * p.extents.length * width, width, first, first + count,
                y.start(line * width, buffer.data()));
      y.finish(line * width, count * width, buffer.data());
      line += count;
    }
  });
}

template <class T>
void resample_transposed(const ResampleProblem& p) {
  const FloatsIn<T> x(p.x);
  const FloatsOut<T> y(p.y);
  const int64_t given = p.extents.length * p.extents.inner;
  const int64_t made = p.taps.results() * p.extents.inner;
  const int64_t blocks = ceil_div(p.extents.outer, kResampledRows);
  const int64_t most = kResampledRows * std::max(given, made);
  parallel_for(blocks, grain_for(2 * most), [&](int64_t begin, int64_t end) {
    // Halves are widened into one buffer, and narrowed from the other.
    const ScratchArray<T> sources(most);
    const ScratchArray<T> results(most);
    for (int64_t block = begin; block < end; ++block) {
      const int64_t row = block * kResampledRows;
      const int64_t count = std::min(kResampledRows, p.extents.outer - row);
      pack_transposed<T>({x.read(row * given, count * given, results.data()), given, 1}, count,
                         given, sources.data(), count);
      mix_lines<T>(p.taps, sources.data(), p.extents.inner * count, 0, p.taps.results(),
                   results.data());
      pack_transposed<T>({results.data(), count, 1}, made, count,
                         y.start(row * made, sources.data()), made);
      y.finish(row * made, count * made, sources.data());
    }
  });
}

bool has_short_lines(const ResampleProblem& p) {
  return p.extents.inner < 8 && p.extents.outer > 4;
}

void run_resample_transposed(const ResampleProblem& p) {
  visit_real(widened(p.x.dtype()), [&]<class T>() { resample_transposed<T>(p); });
}

void run_resample_lines(const ResampleProblem& p) {
  visit_real(widened(p.x.dtype()), [&]<class T>() { resample_lines<T>(p); });
}

}  // namespace

extern const ResampleMethod kResampleTransposed{"transposed", has_short_lines,
                                                run_resample_transposed};
extern const ResampleMethod kResampleLines{"lines", nullptr, run_resample_lines};

}  // namespace reel::detail::cpu
