// The textbook's factorizations, with checks of cuSOLVER's arguments.

#include <cusolverDn.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "machine.h"

using namespace simulator::detail;

struct cusolverDnContext {
  int device = current_device;
  cudaStream_t stream = nullptr;
};

namespace {

template <class T>
struct ColumnMajor {
  T& operator()(std::int64_t row, std::int64_t column) const {
    return first[column * leading + row];
  }
  bool is_valid() const { return rows > 0 && columns > 0 && leading >= rows; }
  Range range() const { return {first, ((columns - 1) * leading + rows) * sizeof(T)}; }

  T* first;
  std::int64_t rows, columns, leading;
};

int workspace_for(int n) { return 3 * n; }

cusolverStatus_t start(cusolverDnHandle_t handle, bool is_valid, const std::vector<Range>& ranges,
                       Work work) {
  if (handle == nullptr) return CUSOLVER_STATUS_NOT_INITIALIZED;
  const auto guard = lock();
  if (machine.failure != nullptr || handle->device != current_device)
    return CUSOLVER_STATUS_EXECUTION_FAILED;
  if (!is_valid || !std::ranges::all_of(ranges, [](Range r) { return is_on(current_device, r); }))
    return CUSOLVER_STATUS_INVALID_VALUE;
  return enqueue_launch(handle->stream, std::move(work)) == cudaSuccess
             ? CUSOLVER_STATUS_SUCCESS
             : CUSOLVER_STATUS_EXECUTION_FAILED;
}

int eliminate(const ColumnMajor<double>& a, int* pivots) {
  int info = 0;
  for (int step = 0; step < a.rows; ++step) {
    int best = step;
    for (int i = step + 1; i < a.rows; ++i)
      if (std::abs(a(i, step)) > std::abs(a(best, step))) best = i;
    pivots[step] = best + 1;
    for (int j = 0; j < a.rows; ++j) std::swap(a(step, j), a(best, j));
    if (info == 0 && (a(step, step) == 0 || std::isnan(a(step, step)))) info = step + 1;
    for (int i = step + 1; i < a.rows; ++i) {
      a(i, step) /= a(step, step);
      for (int j = step + 1; j < a.rows; ++j) a(i, j) -= a(i, step) * a(step, j);
    }
  }
  return info;
}

void substitute(const ColumnMajor<const double>& lu, const int* pivots, double* x) {
  const int n = lu.rows;
  for (int i = 0; i < n; ++i) std::swap(x[i], x[pivots[i] - 1]);
  for (int i = 0; i < n; ++i)
    for (int j = 0; j < i; ++j) x[i] -= lu(i, j) * x[j];
  for (int i = n - 1; i >= 0; --i) {
    for (int j = i + 1; j < n; ++j) x[i] -= lu(i, j) * x[j];
    x[i] /= lu(i, i);
  }
}

void substitute_transposed(const ColumnMajor<const double>& lu, const int* pivots, double* x) {
  const int n = lu.rows;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < i; ++j) x[i] -= lu(j, i) * x[j];
    x[i] /= lu(i, i);
  }
  for (int i = n - 1; i >= 0; --i)
    for (int j = i + 1; j < n; ++j) x[i] -= lu(j, i) * x[j];
  for (int i = n - 1; i >= 0; --i) std::swap(x[i], x[pivots[i] - 1]);
}

int take_root(const ColumnMajor<double>& a) {
  for (int j = 0; j < a.rows; ++j) {
    for (int i = j; i < a.rows; ++i)
      for (int p = 0; p < j; ++p) a(i, j) -= a(i, p) * a(j, p);
    if (a(j, j) <= 0) return j + 1;
    a(j, j) = std::sqrt(a(j, j));
    for (int i = j + 1; i < a.rows; ++i) a(i, j) /= a(j, j);
  }
  return 0;
}

// A matrix to compute on, in more digits than the results have where the platform has them.
struct WideColumns : std::vector<std::vector<long double>> {
  explicit WideColumns(const ColumnMajor<double>& a) {
    for (int j = 0; j < a.columns; ++j) emplace_back(&a(0, j), &a(0, j) + a.rows);
  }
  // The first columns of the identity.
  WideColumns(int rows, int columns) : vector(columns, value_type(rows)) {
    for (int j = 0; j < columns; ++j) at(j)[j] = 1;
  }

  long double dot(int p, int q) const {
    return std::inner_product(at(p).begin(), at(p).end(), at(q).begin(), 0.0L);
  }
  bool is_finite() const {
    return std::ranges::all_of(*this, [](const value_type& column) {
      return std::ranges::all_of(column, [](long double x) { return std::isfinite(x); });
    });
  }
  // Divides it by a power of two, which it returns, so that its squares fit even in a double.
  long double normalize() {
    long double largest = 0;
    for (const value_type& column : *this)
      for (const long double x : column) largest = std::max(largest, std::abs(x));
    const long double unit = largest == 0 ? 1 : std::ldexp(1.0L, std::ilogb(largest));
    for (value_type& column : *this)
      for (long double& x : column) x /= unit;
    return unit;
  }
  void rotate(int p, int q, long double cosine, long double sine) {
    for (size_t i = 0; i < at(p).size(); ++i) {
      const long double x = at(p)[i];
      at(p)[i] = cosine * x - sine * at(q)[i];
      at(q)[i] = sine * x + cosine * at(q)[i];
    }
  }
};

// Applies the reflector in a's column `step` to x.
template <class T>
void reflect(const ColumnMajor<double>& a, int step, double tau, T* x) {
  long double share = x[step];
  for (int i = step + 1; i < a.rows; ++i) share += a(i, step) * x[i];
  x[step] -= tau * share;
  for (int i = step + 1; i < a.rows; ++i) x[i] -= tau * share * a(i, step);
}

void triangularize(const ColumnMajor<double>& a, double* taus) {
  for (int step = 0; step < std::min(a.rows, a.columns); ++step) {
    const double head = a(step, step);
    long double tail = 0;
    for (int i = step + 1; i < a.rows; ++i) tail = std::hypot(tail, a(i, step));
    taus[step] = 0;
    if (tail == 0) continue;
    const long double image = -std::copysign(std::hypot(tail, head), head);
    for (int i = step + 1; i < a.rows; ++i) a(i, step) /= head - image;
    a(step, step) = image;
    taus[step] = (image - head) / image;
    for (int j = step + 1; j < a.columns; ++j) reflect(a, step, taus[step], &a(0, j));
  }
}

void multiply_out(const ColumnMajor<double>& a, const double* taus, int count) {
  WideColumns q(a.rows, a.columns);
  for (auto& column : q)
    for (int step = count - 1; step >= 0; --step) reflect(a, step, taus[step], column.data());
  for (int j = 0; j < a.columns; ++j) std::ranges::copy(q[j], &a(0, j));
}

// Rotates pairs of a's columns until all are orthogonal (Hestenes, 1958), and v's with them.
// Returns their order by descending length.
std::vector<int> orthogonalize(WideColumns& a, WideColumns& v) {
  constexpr long double kOrthogonal = 8 * std::numeric_limits<long double>::epsilon();
  const int n = a.size();
  bool has_rotated = true;
  for (int sweep = 0; sweep < 40 && std::exchange(has_rotated, false); ++sweep) {
    for (int p = 0; p < n; ++p) {
      for (int q = p + 1; q < n; ++q) {
        const long double overlap = a.dot(p, q);
        if (std::abs(overlap) <= kOrthogonal * std::sqrt(a.dot(p, p) * a.dot(q, q))) continue;
        const long double angle = std::atan(2 * overlap / (a.dot(q, q) - a.dot(p, p))) / 2;
        for (WideColumns* x : {&a, &v}) x->rotate(p, q, std::cos(angle), std::sin(angle));
        has_rotated = true;
      }
    }
  }
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int j) { return a.dot(j, j); });
  return order;
}

// Once shifted to have no negative eigenvalues, a has them as its singular values.
int diagonalize(const ColumnMajor<double>& a, bool with_vectors, double* values) {
  const int n = a.rows;
  WideColumns shifted(a);
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < j; ++i) shifted[j][i] = a(j, i);
  if (!shifted.is_finite()) return 1;
  const long double unit = shifted.normalize();
  long double shift = 0;
  for (int j = 0; j < n; ++j) shift = std::max(shift, 2 * std::sqrt(n * shifted.dot(j, j)));
  for (int j = 0; j < n; ++j) shifted[j][j] += shift;
  WideColumns v(n, n);
  const std::vector<int> order = orthogonalize(shifted, v);
  for (int j = 0; j < n; ++j) {
    const int from = order[n - 1 - j];
    values[j] = (std::sqrt(shifted.dot(from, from)) - shift) * unit;
    for (int i = 0; i < n; ++i) a(i, j) = with_vectors ? -v[from][i] : NAN;
  }
  return 0;
}

// u comes from a QR, which also fills in the columns of singular values of 0.
int decompose(const ColumnMajor<double>& a, double* values, const ColumnMajor<double>& u,
              const ColumnMajor<double>& vh) {
  const int n = a.columns;
  WideColumns scaled(a);
  if (!scaled.is_finite()) return 1;
  const long double unit = scaled.normalize();
  for (int j = 0; j < n; ++j) std::fill_n(&a(0, j), a.rows, NAN);
  WideColumns v(n, n);
  const std::vector<int> order = orthogonalize(scaled, v);
  for (int j = 0; j < n; ++j) values[j] = std::sqrt(scaled.dot(order[j], order[j])) * unit;
  if (u.first == nullptr) return 0;
  for (int j = 0; j < n; ++j) std::ranges::copy(scaled[order[j]], &u(0, j));
  std::vector<double> taus(n);
  triangularize(u, taus.data());
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < n; ++i) vh(j, i) = std::copysign(1, u(j, j)) * v[order[j]][i];
  multiply_out(u, taus.data(), n);
  return 0;
}

Range doubles_at(const double* first, int count) { return {first, count * sizeof(double)}; }

}  // namespace

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDgetrf_bufferSize(cusolverDnHandle_t /*handle*/, int /*m*/, int n,
                                             double* /*a*/, int /*lda*/, int* size) {
  *size = workspace_for(n);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDgetrf(cusolverDnHandle_t handle, int m, int n, double* a, int lda,
                                  double* workspace, int* pivots, int* info) {
  const ColumnMajor<double> matrix{a, m, n, lda};
  return start(handle, matrix.is_valid() && m == n,
               {matrix.range(),
                {workspace, workspace_for(n) * sizeof(double)},
                {pivots, n * sizeof(int)},
                {info, sizeof(int)}},
               [=] {
                 std::fill_n(workspace, workspace_for(n), NAN);
                 *info = eliminate(matrix, pivots);
               });
}

cusolverStatus_t cusolverDnDgetrs(cusolverDnHandle_t handle, cublasOperation_t operation, int n,
                                  int sides, const double* a, int lda, const int* pivots, double* b,
                                  int ldb, int* info) {
  const ColumnMajor<const double> lu{a, n, n, lda};
  const ColumnMajor<double> x{b, n, sides, ldb};
  return start(handle, lu.is_valid() && x.is_valid(),
               {lu.range(), x.range(), {pivots, n * sizeof(int)}, {info, sizeof(int)}}, [=] {
                 const auto solve = operation == CUBLAS_OP_N ? substitute : substitute_transposed;
                 for (int side = 0; side < sides; ++side) solve(lu, pivots, &x(0, side));
                 *info = 0;
               });
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cublasFillMode_t /*triangle*/, int n, double* /*a*/,
                                             int /*lda*/, int* size) {
  *size = workspace_for(n);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t /*triangle*/, int n,
                                  double* a, int lda, double* workspace, int size, int* info) {
  const ColumnMajor<double> matrix{a, n, n, lda};
  return start(handle, matrix.is_valid() && size >= workspace_for(n),
               {matrix.range(), {workspace, size * sizeof(double)}, {info, sizeof(int)}}, [=] {
                 std::fill_n(workspace, size, NAN);
                 *info = take_root(matrix);
               });
}

cusolverStatus_t cusolverDnDgeqrf_bufferSize(cusolverDnHandle_t /*handle*/, int /*m*/, int n,
                                             double* /*a*/, int /*lda*/, int* size) {
  *size = workspace_for(n);
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDgeqrf(cusolverDnHandle_t handle, int m, int n, double* a, int lda,
                                  double* taus, double* workspace, int size, int* info) {
  const ColumnMajor<double> matrix{a, m, n, lda};
  return start(handle, matrix.is_valid() && size >= workspace_for(n),
               {matrix.range(),
                doubles_at(taus, std::min(m, n)),
                doubles_at(workspace, size),
                {info, sizeof(int)}},
               [=] {
                 std::fill_n(workspace, size, NAN);
                 triangularize(matrix, taus);
                 *info = 0;
               });
}

cusolverStatus_t cusolverDnDorgqr_bufferSize(cusolverDnHandle_t /*handle*/, int m, int n, int k,
                                             const double* /*a*/, int lda, const double* /*taus*/,
                                             int* size) {
  *size = workspace_for(m);
  return lda >= m && m >= n && n >= k ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_INVALID_VALUE;
}

cusolverStatus_t cusolverDnDorgqr(cusolverDnHandle_t handle, int m, int n, int k, double* a,
                                  int lda, const double* taus, double* workspace, int size,
                                  int* info) {
  const ColumnMajor<double> matrix{a, m, n, lda};
  return start(
      handle, matrix.is_valid() && m >= n && n >= k && k > 0 && size >= workspace_for(m),
      {matrix.range(), doubles_at(taus, k), doubles_at(workspace, size), {info, sizeof(int)}}, [=] {
        std::fill_n(workspace, size, NAN);
        multiply_out(matrix, taus, k);
        *info = 0;
      });
}

cusolverStatus_t cusolverDnDsyevd_bufferSize(cusolverDnHandle_t /*handle*/, cusolverEigMode_t job,
                                             cublasFillMode_t /*triangle*/, int n,
                                             const double* /*a*/, int /*lda*/,
                                             const double* /*values*/, int* size) {
  *size = workspace_for(n) + job;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDsyevd(cusolverDnHandle_t handle, cusolverEigMode_t job,
                                  cublasFillMode_t /*triangle*/, int n, double* a, int lda,
                                  double* values, double* workspace, int size, int* info) {
  const ColumnMajor<double> matrix{a, n, n, lda};
  return start(
      handle, matrix.is_valid() && size >= workspace_for(n) + job,
      {matrix.range(), doubles_at(values, n), doubles_at(workspace, size), {info, sizeof(int)}},
      [=] {
        std::fill_n(workspace, size, NAN);
        *info = diagonalize(matrix, job == CUSOLVER_EIG_MODE_VECTOR, values);
      });
}

cusolverStatus_t cusolverDnDgesvd_bufferSize(cusolverDnHandle_t /*handle*/, int m, int /*n*/,
                                             int* size) {
  *size = workspace_for(m);
  return CUSOLVER_STATUS_SUCCESS;
}

// Of its jobs, this has the reduced vectors of both sides, or none.
cusolverStatus_t cusolverDnDgesvd(cusolverDnHandle_t handle, signed char u_job, signed char vh_job,
                                  int m, int n, double* a, int lda, double* values, double* u,
                                  int ldu, double* vh, int ldvh, double* workspace, int size,
                                  double* unconverged, int* info) {
  const bool with_vectors = u_job == 'S';
  const ColumnMajor<double> matrix{a, m, n, lda};
  const ColumnMajor<double> left{with_vectors ? u : nullptr, m, n, ldu};
  const ColumnMajor<double> right{vh, n, n, ldvh};
  std::vector<Range> ranges{
      matrix.range(), doubles_at(values, n), doubles_at(workspace, size), {info, sizeof(int)}};
  if (with_vectors) ranges.insert(ranges.end(), {left.range(), right.range()});
  if (unconverged != nullptr && n > 1) ranges.push_back(doubles_at(unconverged, n - 1));
  const bool is_valid = matrix.is_valid() && left.is_valid() && right.is_valid() && m >= n &&
                        u_job == vh_job && (with_vectors || u_job == 'N') &&
                        size >= workspace_for(m);
  return start(handle, is_valid, ranges, [=] {
    std::fill_n(workspace, size, NAN);
    *info = decompose(matrix, values, left, right);
  });
}
