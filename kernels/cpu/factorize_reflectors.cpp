#include <reel/kernels/cpu/factorize_reflectors.h>

#include <cmath>

namespace reel::detail::dense {
namespace {

constexpr int64_t kBlockReflectors = 48;
constexpr int64_t kFewReflectors = 12;

void reflect_rows(const double* v, double tau, const Rows& x) {
  if (tau == 0) return;
  simd::vectorize<double>([=]<class V>() {
    for (int64_t i = 0; i < x.count; ++i)
      add_multiple<V>(x[i], -tau * dot<V>(v, x[i], x.length), v, x.length);
  });
}

// With Q, or with its transpose. Q is I - V T V^T, where T's inverse is the upper triangle of V^T V
// with each 1 / tau on its diagonal (Joffrain et al., 2006).
void reflect_by_block(const Reflectors& q, bool transposes, const Rows& x) {
  const int64_t count = q.vectors.count;
  if (count == 1 || x.count <= kFewReflectors) {
    for (int64_t step = 0; step < count; ++step) {
      const int64_t i = transposes ? step : count - 1 - step;
      reflect_rows(q.vectors[i] + i, q.taus[i], x.from(0, i));
    }
    return;
  }
  const ScratchRows v(count, x.length);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t zeros = q.taus[i] == 0 ? x.length : i;
    std::copy(q.vectors[i] + zeros, q.vectors[i] + x.length, std::fill_n(v[i], zeros, 0.0));
  }
  const ScratchRows overlaps(count, count);
  set_to_product(overlaps, v.matrix(), v.matrix().transposed(), x.length);
  for (int64_t i = 0; i < count; ++i) overlaps[i][i] = q.taus[i] == 0 ? 1 : 1 / q.taus[i];
  const ScratchRows shares(x.count, count);
  set_to_product(shares, x.matrix(), v.matrix().transposed(), x.length);
  substitute(overlaps.matrix(), {.is_upper = transposes}, v);
  subtract_product(x, shares.matrix(), v.matrix(), count);
}

void reflect_to_triangle(const Rows& a, double* taus, double* diagonal) {
  const int64_t count = std::min(a.count, a.length);
  int64_t step = count > kFewReflectors ? kFewReflectors : 1;
  if (count > kBlockReflectors) step = kBlockReflectors;
  for (int64_t i = 0; i < count; i += step) {
    const Rows block = a.part(i, i, std::min(step, count - i), a.length - i);
    if (block.count == 1) {
      taus[i] = make_reflector(block[0], block.length, diagonal[i]);
    } else {
      reflect_to_triangle(block, taus + i, diagonal + i);
    }
    reflect_by_block({block, taus + i}, true, a.from(i + block.count, i));
  }
}

}  // namespace

double normalize(const Rows& x) {
  return simd::vectorize<double>([=]<class V>() {
    V sizes = 0;
    for (int64_t i = 0; i < x.count; ++i)
      simd::for_each_vector<V>(x.length,
                               [&](auto at) { sizes = maximum(sizes, abs(at.load(x[i]))); });
    const double largest = sizes.max_of_lanes();
    if (!std::isfinite(largest)) return double{NAN};
    const double scale = largest == 0 ? 1 : std::ldexp(1.0, std::ilogb(largest));
    for (int64_t i = 0; i < x.count; ++i) divide<V>(x[i], scale, x.length);
    return scale;
  });
}

double make_reflector(double* x, int64_t length, double& image) {
  // Less would lose its digits to underflow, and is far below the error of rounding the rest.
  constexpr double kLeastSquares = 1e-280;
  const double head = image = std::exchange(x[0], 1);
  return simd::vectorize<double>([=, &image]<class V>() {
    const double squares = dot<V>(x + 1, x + 1, length - 1);
    if (squares < kLeastSquares) return 0.0;
    image = -std::copysign(std::sqrt(head * head + squares), head);
    divide<V>(x + 1, head - image, length - 1);
    return (image - head) / image;
  });
}

void Reflectors::apply(const Rows& x, bool is_identity) const {
  for (int64_t i = round_up(vectors.count, kBlockReflectors); i > 0;) {
    i -= kBlockReflectors;
    const Rows block =
        vectors.part(i, i, std::min(kBlockReflectors, vectors.count - i), x.length - i);
    reflect_by_block({block, taus + i}, false, x.from(is_identity ? i : 0, i));
  }
}

Reflectors triangularize(const Rows& a, double* taus, const Rows& r) {
  const ScratchArray<double> diagonal(r.length);
  reflect_to_triangle(a, taus, diagonal.data());
  for (int64_t i = 0; i < r.count; ++i) {
    std::fill(std::copy_n(a[i], std::min(i, r.length), r[i]), r[i] + r.length, 0.0);
    if (i < r.length) r[i][i] = diagonal.data()[i];
  }
  return {a.part(0, 0, r.length, a.length), taus};
}

// Each column has a scale of its own, which does not change Q.
void factorize_qr(const Rows& a, const Rows& q, const Rows& r) {
  const ScratchRows numbers(2, a.count);
  double* scales = numbers[0];
  for (int64_t i = 0; i < a.count; ++i) {
    scales[i] = normalize(a.part(i, 0, 1, a.length));
    if (!std::isnan(scales[i])) continue;
    q.fill(NAN);
    return r.fill(NAN);
  }
  q.fill(0);
  for (int64_t i = 0; i < q.count; ++i) q[i][i] = 1;
  triangularize(a, numbers[1], r).apply(q, true);
  for (int64_t i = 0; i < r.count; ++i) {
    for (int64_t j = 0; j < r.length; ++j) r[i][j] *= scales[i];
  }
}

}  // namespace reel::detail::dense
