// A thread for each pair.

#include <reel/backend/internal/visit.h>
#include <reel/kernels/cuda/elements.h>
#include <reel/kernels/rotations.h>
#include <reel/tensor/cuda/views.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::detail::gpu {
namespace {

template <class T>
void rotate_pairs(const RotationProblem& p) {
  const Shape rows = leading(p.x.shape(), 1);
  const Layout of_x(rows, p.x.strides());
  const Layout of_angles(rows, p.sines.strides());
  const int64_t width = p.x.shape()[-1];
  const int64_t pairs = p.sines.shape()[-1];
  const int64_t step = p.is_interleaved ? 2 : 1;
  const int64_t apart = p.is_interleaved ? 1 : pairs;
  const ElementsIn<T> x(p.x);
  const ElementsOut<T> y(p.result);
  const T* cosines = input<T>(p.cosines);
  const T* sines = input<T>(p.sines);
  const T sign = p.is_backwards ? -1 : 1;
  for_each(p.x.device(), rows.numel() * pairs, [=] __device__(int64_t item) {
    const int64_t row = item / pairs;
    const int64_t pair = item - row * pairs;
    const int64_t from = of_x.offset_of(row) + pair * step;
    const int64_t angle = of_angles.offset_of(row) + pair;
    const T a = x[from];
    const T b = x[from + apart];
    const T cosine = cosines[angle];
    const T sine = sines[angle] * sign;
    y.set(row * width + pair * step, a * cosine - b * sine);
    y.set(row * width + pair * step + apart, b * cosine + a * sine);
  });
}

void rotate_by_pairs(const RotationProblem& p) {
  visit_real(p.sines.dtype(), [&]<class T>() { rotate_pairs<T>(p); });
}

}  // namespace

extern const RotationMethod kRotationByPairs{"pairs", nullptr, rotate_by_pairs};

}  // namespace reel::detail::gpu
