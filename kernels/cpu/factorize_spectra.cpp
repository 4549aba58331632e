// Eigenvalues and singular values. Reflections leave two or three diagonals, a library takes those
// apart, and the reflections then turn its vectors back. A step of a reduction reads what is left
// of the matrix once, because it makes the previous step's update on the way.

#include <bit>
#include <cmath>

#include <reel/backend/cpu/parallel.h>
#include <reel/base/function_ref.h>
#include <reel/kernels/cpu/factorize_library.h>
#include <reel/kernels/cpu/factorize_reflectors.h>

namespace reel::detail::dense {
namespace {

void add_line(double* y, double factor, const double* x, int64_t length) {
  simd::vectorize<double>([=]<class V>() { add_multiple<V>(y, factor, x, length); });
}

// A band of that many rows writes one line of a vector that has a number for each.
constexpr int64_t kCacheLineNumbers = 8;

// Passes over the last rows of a square matrix, each of which adds to one vector. Bands of rows are
// dealt out to groups by shape alone. A group has a sum of its own, and tends to stay on one core.
class RowSweep {
 public:
  explicit RowSweep(int64_t n) : n_(n), sums_(groups_for(n), n) {}

  /// Calls `add_row<V>(j, sum)` for each row from `first` on. The total is valid from the start of
  /// the cache line of element `first`, and until the next call.
  template <class AddRow>
  const double* run(int64_t first, const AddRow& add_row) const {
    const int64_t n = n_;
    const int64_t rest = n - first;
    const int64_t groups = groups_for(rest);
    const int64_t start = first - first % kCacheLineNumbers;
    parallel_for(groups, ceil_div(groups * kGrain / 2, rest * rest),
                 [&](int64_t begin, int64_t end) {
                   sums_.part(begin, start, end - begin, n - start).fill(0);
                   simd::vectorize<double>([=, sums = Rows(sums_)]<class V>() {
                     for (int64_t j = first; j < n; ++j) {
                       const int64_t group = j / kCacheLineNumbers & (groups - 1);
                       if (begin <= group && group < end)
                         add_row.template operator()<V>(j, sums[group]);
                     }
                   });
                 });
    for (int64_t group = 1; group < groups; ++group)
      add_line(sums_[0] + start, 1, sums_[group] + start, n - start);
    return sums_[0];
  }

 private:
  static int64_t groups_for(int64_t rows) {
    return static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(rows / 64, 1, 32)));
  }

  int64_t n_;
  ScratchRows sums_;
};

// Leaves the reflectors in a, from its second column on.
void tridiagonalize(const Rows& a, double* diagonal, double* beside, double* taus) {
  const int64_t n = a.count;
  const RowSweep sweep(n);
  const ScratchRows zeros(2, n);
  zeros.fill(0);
  // The rest of a is still to lose v w^T + w v^T.
  const double* v = zeros[0];
  double* w = zeros[1];
  for (int64_t i = 0;; ++i) {
    double* next_v = a[i];
    add_line(next_v + i, -v[i], w + i, n - i);
    add_line(next_v + i, -w[i], v + i, n - i);
    diagonal[i] = next_v[i];
    const int64_t first = i + 1;
    if (first == n) return;
    const double tau = taus[i] = make_reflector(next_v + first, n - first, beside[i]);
    const double* image = sweep.run(first, [=]<class V>(int64_t j, double* sum) {
      double* row = a[j];
      row[j] -= 2 * v[j] * w[j];
      const V v_j = -v[j];
      const V w_j = -w[j];
      const V next_v_j = next_v[j];
      V terms = 0;
      simd::for_each_vector<V>(n - j - 1, [&](auto at) {
        at.offset += j + 1;
        const V x = mul_add(v_j, at.load(w), mul_add(w_j, at.load(v), at.load(row)));
        at.store(row, x);
        at.store(sum, mul_add(next_v_j, x, at.load(sum)));
        terms = mul_add(x, at.load(next_v), terms);
      });
      sum[j] += row[j] * next_v[j] + terms.sum_of_lanes();
    });
    v = next_v;
    const double along = simd::vectorize<double>(
        [=]<class V>() { return dot<V>(v + first, image + first, n - first); });
    for (int64_t j = first; j < n; ++j) w[j] = tau * (image[j] - tau * along / 2 * v[j]);
  }
}

struct Bidiagonal {
  double *diagonal, *beside, *left_taus, *right_taus;
};

// Of a square matrix. Leaves the left reflectors in a, and writes the others to `right`, from its
// second column on.
void bidiagonalize(const Rows& a, const Rows& right, const Bidiagonal& b) {
  const int64_t n = a.count;
  const RowSweep sweep(n);
  const ScratchRows zeros(3, n);
  zeros.fill(0);
  // The rest of a is still to lose u z^T. Before the diagonal, z and v are zero, so that loops can
  // start where a cache line does.
  const double* u = zeros[0];
  double* z = zeros[1];
  double* v = zeros[2];
  for (int64_t i = 0;; ++i) {
    add_line(a[i] + i, -u[i], z + i, n - i);
    const double tau = b.left_taus[i] = make_reflector(a[i] + i, n - i, b.diagonal[i]);
    const int64_t first = i + 1;
    if (first == n) return;
    std::copy(a[i] + i, a[i] + n, v + i);
    double* next_u = right[i];
    const int64_t start = i - i % kCacheLineNumbers;
    const double* weighted = sweep.run(i, [=]<class V>(int64_t j, double* sum) {
      if (j == i) return;
      double* row = a[j];
      const V u_j = -u[j];
      const double share = -tau * simd::sum<V>(n - start, [&](auto at) {
        at.offset += start;
        const V x = mul_add(u_j, at.load(z), at.load(row));
        at.store(row, x);
        return x * at.load(v);
      });
      next_u[j] = row[i] + share;
      const V weight = j == first ? 0 : next_u[j];
      simd::for_each_vector<V>(n - start, [&](auto at) {
        at.offset += start;
        const V x = mul_add(V(share), at.load(v), at.load(row));
        at.store(row, x);
        at.store(sum, mul_add(weight, x, at.load(sum)));
      });
    });
    // The weights have yet to be divided as the reflector's elements are.
    const double head = next_u[first];
    const double turn = b.right_taus[i] = make_reflector(next_u + first, n - first, b.beside[i]);
    const double factor = turn == 0 ? 0 : turn / (head - b.beside[i]);
    for (int64_t j = first; j < n; ++j) z[j] = turn * a[first][j] + factor * weighted[j];
    z[i] = v[i] = 0;
    u = next_u;
  }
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
    if (a.count < a.length) return find_triples_of_tall(a, values, left, right);
    const ScratchRows aligned(a.count, a.count);
    for (int64_t i = 0; i < a.count; ++i) std::copy_n(a[i], a.count, aligned[i]);
    return find_triples_of_square(aligned, values, left, right);
  });
}

}  // namespace reel::detail::dense
