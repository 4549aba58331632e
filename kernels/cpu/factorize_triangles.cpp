// Substitution, LU and Cholesky. Each halves its matrix until a few rows are left, and joins the
// halves with a product.

#include <reel/kernels/cpu/factorize_dense.h>

#include <cmath>
#include <functional>

#include <reel/backend/cpu/parallel.h>
#include <reel/kernels/cpu/gemm.h>

namespace reel::detail::dense {
namespace {

constexpr int64_t kStripRows = 16;

int64_t first_half_of(int64_t size) { return round_up(size / 2, kStripRows); }

// A copy that lies in memory as x does.
class Negated {
 public:
  Negated(const Matrix<double>& x, int64_t rows, int64_t columns)
      : is_by_rows_(x.column_stride == 1),
        copy_(is_by_rows_ ? rows : columns, is_by_rows_ ? columns : rows) {
    const Matrix<double> lines = is_by_rows_ ? x : x.transposed();
    for (int64_t i = 0; i < copy_.count; ++i)
      std::transform(lines.at(i, 0), lines.at(i, copy_.length), copy_[i], std::negate());
  }
  Matrix<double> matrix() const {
    return is_by_rows_ ? copy_.matrix() : copy_.matrix().transposed();
  }

 private:
  bool is_by_rows_;
  ScratchRows copy_;
};

void substitute_strip(const Matrix<double>& triangle, TriangleForm form, const Rows& x) {
  simd::vectorize<double>([=]<class V>() {
    for (int64_t step = 0; step < x.count; ++step) {
      const int64_t i = form.is_upper ? x.count - 1 - step : step;
      const int64_t first_known = form.is_upper ? i + 1 : 0;
      simd::for_each_vector<V>(x.length, [&](auto at) {
        V known = 0;
        for (int64_t j = first_known; j < first_known + step; ++j)
          known = mul_add(V(*triangle.at(i, j)), at.load(x[j]), known);
        const V rest = at.load(x[i]) - known;
        at.store(x[i], form.is_unit ? rest : rest / V(*triangle.at(i, i)));
      });
    }
  });
}

void substitute_by_halves(const Matrix<double>& triangle, TriangleForm form, const Rows& x) {
  if (x.count <= kStripRows) return substitute_strip(triangle, form, x);
  const int64_t half = first_half_of(x.count);
  const int64_t early = form.is_upper ? half : 0;
  const int64_t late = half - early;
  const Rows top = x.part(0, 0, half, x.length);
  const Rows known = form.is_upper ? x.from(half, 0) : top;
  const Rows unknown = form.is_upper ? top : x.from(half, 0);
  substitute_by_halves(triangle.from(early, early), form, known);
  subtract_product(unknown, triangle.from(late, early), known.matrix(), known.count);
  substitute_by_halves(triangle.from(late, late), form, unknown);
}

// On a copy in which the strip's columns are contiguous.
void eliminate_strip(const Rows& a, int64_t first, int64_t width, int32_t* pivots) {
  const int64_t height = a.count - first;
  const ScratchRows copy(width, height);
  pack_transposed(a.from(first, first).matrix(), height, width, copy.data, copy.stride);
  simd::vectorize<double>([=, columns = Rows(copy)]<class V>() {
    for (int64_t j = 0; j < width; ++j) {
      double* column = columns[j];
      const double largest =
          simd::max<V>(height - j, [&](auto at) { return abs(at.load(column + j)); });
      int64_t best = j;
      while (std::abs(column[best]) < largest) ++best;
      pivots[first + j] = static_cast<int32_t>(first + best);
      for (int64_t k = 0; k < width; ++k) std::swap(columns[k][j], columns[k][best]);
      if (column[j] != 0) divide<V>(column + j + 1, column[j], height - j - 1);
      for (int64_t k = j + 1; k < width; ++k)
        add_multiple<V>(columns[k] + j + 1, -columns[k][j], column + j + 1, height - j - 1);
    }
  });
  for (int64_t i = first; i < first + width && width < a.length; ++i) {
    if (pivots[i] != i) std::swap_ranges(a[i], a[i] + a.length, a[pivots[i]]);
  }
  pack_transposed(copy.matrix(), width, height, a[first] + first, a.stride);
}

// Of `width` columns, from the diagonal down. It swaps whole rows.
void eliminate(const Rows& a, int64_t first, int64_t width, int32_t* pivots) {
  if (width <= kStripRows) return eliminate_strip(a, first, width, pivots);
  const int64_t half = first_half_of(width);
  const int64_t middle = first + half;
  const Rows right = a.part(first, middle, half, width - half);
  eliminate(a, first, half, pivots);
  substitute(a.from(first, first).matrix(), {.is_unit = true}, right);
  subtract_product(a.part(middle, middle, a.count - middle, right.length),
                   a.from(middle, first).matrix(), right.matrix(), half);
  eliminate(a, middle, right.length, pivots);
}

bool take_root_of_strip(const Rows& a) {
  for (int64_t i = 0; i < a.count; ++i) {
    if (!(a[i][i] > 0)) return false;
    a[i][i] = std::sqrt(a[i][i]);
    for (int64_t j = i + 1; j < a.count; ++j) a[i][j] /= a[i][i];
    for (int64_t j = i + 1; j < a.count; ++j) {
      for (int64_t k = j; k < a.count; ++k) a[j][k] -= a[i][j] * a[i][k];
    }
  }
  return true;
}

// c -= x^T x, in the upper triangle and a little below it.
void subtract_square(const Rows& c, const Rows& x) {
  const Matrix<double> turned = x.matrix().transposed();
  if (c.count <= 8 * kStripRows) return subtract_product(c, turned, x.matrix(), x.count);
  const int64_t half = first_half_of(c.count);
  subtract_square(c.part(0, 0, half, half), x.part(0, 0, x.count, half));
  subtract_product(c.part(0, half, half, c.length - half), turned, x.from(0, half).matrix(),
                   x.count);
  subtract_square(c.from(half, half), x.from(0, half));
}

}  // namespace

void set_to_product(const Rows& c, const Matrix<double>& a, const Matrix<double>& b,
                    int64_t depth) {
  gemm({c.count, c.length, depth, a, b, c.data, c.stride});
}

void subtract_product(const Rows& c, const Matrix<double>& a, const Matrix<double>& b,
                      int64_t depth) {
  // A product can only be added, so the smaller operand changes its sign.
  const bool negates_a = c.count < c.length;
  const Negated negated = negates_a ? Negated(a, c.count, depth) : Negated(b, depth, c.length);
  gemm({c.count, c.length, depth, negates_a ? negated.matrix() : a,
        negates_a ? b : negated.matrix(), c.data, c.stride, nullptr, true});
}

void substitute(const Matrix<double>& triangle, TriangleForm form, const Rows& x) {
  const int64_t width = even_part(x.length, 160, 32);
  const int64_t grain = ceil_div(kGemmGrain / 2, x.count * x.count * width);
  parallel_for(ceil_div(x.length, width), grain, [&](int64_t begin, int64_t end) {
    for (int64_t j = begin * width; j < end * width; j += width)
      substitute_by_halves(triangle, form, x.part(0, j, x.count, std::min(width, x.length - j)));
  });
}

void factorize_lu(const Rows& a, int32_t* pivots) { eliminate(a, 0, a.length, pivots); }

bool factorize_cholesky(const Rows& a) {
  if (a.count <= kStripRows) return take_root_of_strip(a);
  const int64_t half = first_half_of(a.count);
  if (!factorize_cholesky(a.part(0, 0, half, half))) return false;
  const Rows right = a.part(0, half, half, a.length - half);
  substitute(a.matrix().transposed(), {}, right);
  subtract_square(a.from(half, half), right);
  return factorize_cholesky(a.from(half, half));
}

}  // namespace reel::detail::dense
