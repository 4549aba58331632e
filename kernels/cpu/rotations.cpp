// One pass over each row, where ordinary ops would take five. Rows of halves go through buffers.

#include <reel/kernels/rotations.h>

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/tensor/internal/float_arrays.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail::cpu {
namespace {

template <class V, class T>
void rotate_split_row(const T* x, const T* cosines, const T* sines, T sign, int64_t pairs, T* y) {
  simd::for_each_vector<V>(pairs, [&](auto at) {
    const V a = at.load(x);
    const V b = at.load(x + pairs);
    const V cosine = at.load(cosines);
    const V sine = at.load(sines) * sign;
    at.store(y, a * cosine - b * sine);
    at.store(y + pairs, b * cosine + a * sine);
  });
}

// A `Vector` cannot part its even lanes from its odd ones, so this is left to the compiler.
template <class T>
void rotate_interleaved_row(const T* x, const T* cosines, const T* sines, T sign, int64_t pairs,
                            T* __restrict y) {
  for (int64_t i = 0; i < pairs; ++i) {
    const T sine = sines[i] * sign;
    y[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sine;
    y[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sine;
  }
}

template <class T>
void rotate_rows(const RotationProblem& p) {
  const Shape rows = leading(p.x.shape(), 1);
  const Layout of_x(rows, p.x.strides());
  const Layout of_angles(rows, p.sines.strides());
  const int64_t run = std::min(of_x.run_length(), of_angles.run_length());
  const int64_t width = p.x.shape()[-1];
  const int64_t pairs = p.sines.shape()[-1];
  const FloatsIn<T> in(p.x);
  const FloatsOut<T> out(p.result);
  const T* cosines = p.cosines.data<T>();
  const T* sines = p.sines.data<T>();
  const T sign = p.is_backwards ? -1 : 1;
  parallel_for(rows.numel(), grain_for(width), [&](int64_t begin, int64_t end) {
    const ScratchArray<T> buffers(4 * pairs);
    simd::vectorize<T>([=, buffer = buffers.data(), is_interleaved = p.is_interleaved]<class V>() {
      for (int64_t row = begin; row < end;) {
        int64_t from = of_x.offset_of(row);
        int64_t angle = of_angles.offset_of(row);
        for (const int64_t stop = std::min(end, row - row % run + run); row < stop; ++row) {
          const T* x = in.read(from, 2 * pairs, buffer);
          T* y = out.start(row * width, buffer + 2 * pairs);
          is_interleaved ? rotate_interleaved_row(x, cosines + angle, sines + angle, sign, pairs, y)
                         : rotate_split_row<V>(x, cosines + angle, sines + angle, sign, pairs, y);
          out.finish(row * width, 2 * pairs, y);
          from += of_x.run_stride();
          angle += of_angles.run_stride();
        }
      }
    });
  });
}

void rotate_by_rows(const RotationProblem& p) {
  visit_real(p.sines.dtype(), [&]<class T>() { rotate_rows<T>(p); });
}

}  // namespace

extern const RotationMethod kRotationByRows{"rows", nullptr, rotate_by_rows};

}  // namespace reel::detail::cpu
