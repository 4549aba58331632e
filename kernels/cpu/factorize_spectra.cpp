// Eigenvalues and singular values. Reflections leave two or three diagonals, a library takes those
// apart, and the reflections then turn its vectors back. A step of a reduction reads what is left
// of the matrix once, because it makes the previous step's update on the way.

#include <cmath>

#include <reel/base/function_ref.h>
#include <reel/kernels/cpu/factorize_library.h>
#include <reel/kernels/cpu/factorize_reflectors.h>

namespace reel::detail::dense {
namespace {

// Leaves the reflectors in a, from its second column on.
void tridiagonalize(const Rows& a, double* diagonal, double* beside, double* taus) {
  const int64_t n = a.count;
  const ScratchRows space(3, n);
  space.fill(0);
  simd::vectorize<double>([=, lines = Rows(space)]<class V>() {
    // The rest of a is still to lose v w^T + w v^T.
    const double* v = lines[0];
    double* w = lines[1];
    double* next_w = lines[2];
    for (int64_t i = 0; i < n; ++i) {
      double* next_v = a[i];
      add_multiple<V>(next_v + i, -v[i], w + i, n - i);
      add_multiple<V>(next_v + i, -w[i], v + i, n - i);
      diagonal[i] = next_v[i];
      const int64_t rest = n - i - 1;
      if (rest == 0) break;
      const double tau = taus[i] = make_reflector(next_v + i + 1, rest, beside[i]);
      std::fill_n(next_w + i + 1, rest, 0.0);
      for (int64_t j = i + 1; j < n; ++j) {
        double* row = a[j];
        row[j] -= 2 * v[j] * w[j];
        const V v_j = -v[j], w_j = -w[j], next_v_j = next_v[j];
        V sums = 0;
        simd::for_each_vector<V>(n - j - 1, [&](auto at) {
          at.offset += j + 1;
          const V x = mul_add(v_j, at.load(w), mul_add(w_j, at.load(v), at.load(row)));
          at.store(row, x);
          at.store(next_w, mul_add(next_v_j, x, at.load(next_w)));
          sums = mul_add(x, at.load(next_v), sums);
        });
        next_w[j] = tau * (next_w[j] + row[j] * next_v[j] + sums.sum_of_lanes());
      }
      const double along = dot<V>(next_v + i + 1, next_w + i + 1, rest);
      add_multiple<V>(next_w + i + 1, -tau * along / 2, next_v + i + 1, rest);
      v = next_v;
      std::swap(w, next_w);
    }
  });
}

struct Bidiagonal {
  double *diagonal, *beside, *left_taus, *right_taus;
};

// Of a square matrix. Leaves the left reflectors in a, and writes the others to `right`, from its
// second column on.
void bidiagonalize(const Rows& a, const Rows& right, const Bidiagonal& b) {
  const int64_t n = a.count;
  const ScratchRows space(3, n);
  space.fill(0);
  simd::vectorize<double>([=, lines = Rows(space)]<class V>() {
    // The rest of a is still to lose u z^T.
    const double* u = lines[0];
    double* z = lines[1];
    double* next_z = lines[2];
    for (int64_t i = 0; i < n; ++i) {
      const int64_t length = n - i;
      double* v = a[i] + i;
      add_multiple<V>(v, -u[i], z + i, length);
      const double tau = b.left_taus[i] = make_reflector(v, length, b.diagonal[i]);
      if (length == 1) break;
      double* next_u = right[i];
      std::fill_n(next_z + i, length, 0.0);
      for (int64_t j = i + 1; j < n; ++j) {
        double* row = a[j] + i;
        const V u_j = -u[j];
        const double share = -tau * simd::sum<V>(length, [&](auto at) {
          const V x = mul_add(u_j, at.load(z + i), at.load(row));
          at.store(row, x);
          return x * at.load(v);
        });
        next_u[j] = row[0] + share;
        const V weight = j == i + 1 ? 0 : next_u[j];
        simd::for_each_vector<V>(length, [&](auto at) {
          const V x = mul_add(V(share), at.load(v), at.load(row));
          at.store(row, x);
          at.store(next_z + i, mul_add(weight, x, at.load(next_z + i)));
        });
      }
      // The weights have yet to be divided as the reflector's elements are.
      const double head = next_u[i + 1];
      const double turn = b.right_taus[i] = make_reflector(next_u + i + 1, length - 1, b.beside[i]);
      std::fill_n(z + i, length, 0.0);
      if (turn != 0) {
        add_multiple<V>(z + i, turn, a[i + 1] + i, length);
        add_multiple<V>(z + i, turn / (head - b.beside[i]), next_z + i, length);
      }
      u = next_u;
    }
  });
}

// Of a normalized square matrix. The vectors have no gaps between them.
bool find_triples_of_square(const Rows& a, double* values, const Rows& left, const Rows& right) {
  const int64_t n = a.count;
  const ScratchRows numbers(3, n);
  const Bidiagonal b{values, numbers[0], numbers[1], numbers[2]};
  const ScratchRows turns(n, n);
  bidiagonalize(a, turns, b);
  const int order = static_cast<int>(n);
  if (left.data == nullptr)
    return diagonalize_bidiagonal(order, values, b.beside, nullptr, nullptr);
  const ScratchArray<double> vh(n * n);
  if (!diagonalize_bidiagonal(order, values, b.beside, left.data, vh.data())) return false;
  pack_transposed<double>({vh.data(), n, 1}, n, n, right.data, n);
  Reflectors{a, b.left_taus}.apply(left);
  Reflectors{turns.part(0, 1, n - 1, n - 1), b.right_taus}.apply(right.from(0, 1));
  return true;
}

// By way of its R.
bool find_triples_of_tall(const Rows& a, double* values, const Rows& left, const Rows& right) {
  const int64_t n = a.count;
  const ScratchArray<double> taus(n);
  const ScratchRows r(n, n);
  const Reflectors q = triangularize(a, taus.data(), r);
  if (left.data == nullptr) return find_triples_of_square(r, values, {}, {});
  const ScratchArray<double> of_r(n * n);
  if (!find_triples_of_square(r, values, {of_r.data(), n, n}, right)) return false;
  left.fill(0);
  for (int64_t i = 0; i < n; ++i) std::copy_n(of_r.data() + i * n, n, left[i]);
  q.apply(left);
  return true;
}

// Calls `find` on a normalized a, and scales its values back.
bool find_normalized(const Rows& a, double* values, std::initializer_list<Rows> vectors,
                     FunctionRef<bool()> find) {
  const double scale = normalize(a);
  if (std::isnan(scale)) {
    std::fill_n(values, a.count, NAN);
    for (const Rows& each : vectors) each.fill(NAN);
    return true;
  }
  if (!find()) return false;
  for (int64_t i = 0; i < a.count; ++i) values[i] *= scale;
  return true;
}

}  // namespace

bool find_eigenpairs(const Rows& a, double* values, const Rows& vectors) {
  const int64_t n = a.count;
  a.clear_below_diagonal();
  return find_normalized(a, values, {vectors}, [&] {
    const ScratchRows numbers(2, n);
    double* beside = numbers[0];
    double* taus = numbers[1];
    tridiagonalize(a, values, beside, taus);
    if (!diagonalize_tridiagonal(static_cast<int>(n), values, beside, vectors.data)) return false;
    if (vectors.data != nullptr)
      Reflectors{a.part(0, 1, n - 1, n - 1), taus}.apply(vectors.from(0, 1));
    return true;
  });
}

bool find_singular_triples(const Rows& a, double* values, const Rows& left, const Rows& right) {
  return find_normalized(a, values, {left, right}, [&] {
    return (a.count == a.length ? find_triples_of_square : find_triples_of_tall)(a, values, left,
                                                                                 right);
  });
}

}  // namespace reel::detail::dense
