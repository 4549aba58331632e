#pragma once

#include <algorithm>

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/scratch.h>
#include <reel/kernels/factorize.h>

// Factorizations of one f64 matrix, in place. They are cut into blocks by shape alone, so that most
// of their work is Reel's own products, on its threads and vectors.
namespace reel::detail::dense {

/// `count` contiguous rows of `length` numbers.
struct Rows {
  double* data = nullptr;
  int64_t count = 0, length = 0, stride = length;

  double* operator[](int64_t row) const { return data + row * stride; }
  Rows part(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
    return {rows > 0 ? (*this)[row] + column : data, rows, columns, stride};
  }
  Rows from(int64_t row, int64_t column) const {
    return part(row, column, count - row, length - column);
  }
  Matrix<double> matrix() const { return {data, stride, 1}; }
  void fill(double value) const {
    for (int64_t i = 0; i < count; ++i) std::fill_n((*this)[i], length, value);
  }
  void clear_below_diagonal() const {
    for (int64_t i = 1; i < count; ++i) std::fill_n((*this)[i], std::min(i, length), 0.0);
  }
};

/// With uninitialized memory of its own.
class ScratchRows : public Rows {
 public:
  ScratchRows(int64_t rows, int64_t columns)
      : Rows{nullptr, rows, columns, columns < 64 ? columns : spread_stride(columns)},
        memory_(std::max<int64_t>(1, rows * stride)) {
    data = memory_.data();
  }

 private:
  ScratchArray<double> memory_;
};

/// y += factor x
template <class V>
void add_multiple(double* y, double factor, const double* x, int64_t length) {
  simd::for_each_vector<V>(
      length, [&](auto at) { at.store(y, mul_add(V(factor), at.load(x), at.load(y))); });
}

template <class V>
void divide(double* x, double divisor, int64_t length) {
  simd::for_each_vector<V>(length, [&](auto at) { at.store(x, at.load(x) / V(divisor)); });
}

template <class V>
double dot(const double* a, const double* b, int64_t length) {
  return simd::sum<V>(length, [&](auto at) { return at.load(a) * at.load(b); });
}

/// c = a b and c -= a b, where a has `depth` columns.
void set_to_product(const Rows& c, const Matrix<double>& a, const Matrix<double>& b, int64_t depth);
void subtract_product(const Rows& c, const Matrix<double>& a, const Matrix<double>& b,
                      int64_t depth);

/// x = triangle^-1 x
void substitute(const Matrix<double>& triangle, TriangleForm form, const Rows& x);
/// Leaves L, without its diagonal of ones, and U. Step i swaps rows i and `pivots[i]`.
void factorize_lu(const Rows& a, int32_t* pivots);
/// Turns the upper triangle into the U for which U^T U = a, and spoils the rest. False unless a is
/// positive definite.
bool factorize_cholesky(const Rows& a);

// From here on, rows hold the columns of a matrix. A matrix that is not finite gives NaN.

/// q is [k, m] and r is [n, k].
void factorize_qr(const Rows& a, const Rows& q, const Rows& r);
/// These two return whether the iteration converged. Vectors are left out where they are null.
/// This one reads each row from the diagonal on.
bool find_eigenpairs(const Rows& a, double* values, const Rows& vectors);
/// Of a matrix that is not wide.
bool find_singular_triples(const Rows& a, double* values, const Rows& left, const Rows& right);

}  // namespace reel::detail::dense
