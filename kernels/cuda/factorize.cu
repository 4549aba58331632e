// Factorizations by cuSOLVER, in f64. Some versions drop a NaN, and its manual does not say what it
// leaves behind a zero pivot or makes of an infinity, so small kernels around it settle these.

#include <reel/backend/cuda/cusolver.h>
#include <reel/backend/cuda/launch.h>
#include <reel/kernels/factorize.h>
#include <reel/tensor/internal/shapes.h>

#include <cmath>
#include <limits>

namespace reel::detail::gpu {
namespace {

int* ints_in(const Tensor& x) { return static_cast<int*>(x.output_bytes()); }
double* doubles_in(const Tensor& x) {
  return x.defined() ? static_cast<double*>(x.output_bytes()) : nullptr;
}

// For cuSOLVER to overwrite.
Tensor solver_columns(const char* op, const Tensor& x) {
  require_solver_size(op, x.shape()[-2], x.shape()[-1]);
  return copy_of_columns(x);
}

PackedMatrices packed_matrices(const Tensor& columns) {
  const Shape& shape = columns.shape();
  return {columns.device(), doubles_in(columns), leading(shape, 2).numel(),
          static_cast<int>(shape[-1]), static_cast<int>(shape[-2])};
}

// With these sizes after x's leading axes.
Tensor room_for_each(const Tensor& x, std::initializer_list<int64_t> sizes,
                     DType dtype = DType::f64) {
  return Tensor::empty(extended(leading(x.shape(), 2), sizes), dtype, x.device());
}

// It waits.
void require_no_faults(const FactorizeProblem& problem, const Tensor& faults, const char* fault) {
  const std::vector<int32_t> found = faults.to_vector<int32_t>();
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] != 0) problem.fail_for(static_cast<int64_t>(i), fault);
  }
}

void clear_above_diagonal(const PackedMatrices& a) {
  const int64_t n = a.rows;
  for_each(a.device, a.count * n * n, [=] __device__(int64_t i) {
    if (i % n < i / n % n) a.first[i] = 0;
  });
}

// Puts zeros for NaN, and for infinities unless it is to keep them. Returns a flag for each matrix
// that had any, whose results mean nothing.
Tensor take_out_nan(const PackedMatrices& a, bool keeps_infinities = false) {
  const int64_t area = int64_t{a.rows} * a.columns;
  Tensor flags = Tensor::zeros({a.count}, DType::i32, a.device);
  int* had_any = ints_in(flags);
  for_each(a.device, a.count * area, [=] __device__(int64_t i) {
    if (keeps_infinities ? !std::isnan(a.first[i]) : std::isfinite(a.first[i])) return;
    had_any[i / area] = 1;
    a.first[i] = 0;
  });
  return flags;
}

// Into all results of the matrices with a flag.
void put_back_nan(const Tensor& flags, const Tensor& results) {
  if (!results.defined()) return;
  const int* had_any = ints_in(flags);
  double* out = doubles_in(results);
  const int64_t each = results.numel() / flags.numel();
  for_each(results.device(), results.numel(), [=] __device__(int64_t i) {
    if (had_any[i / each] != 0) out[i] = std::numeric_limits<double>::quiet_NaN();
  });
}

// A matrix that has NaN does not count as singular.
LuFactors lu_by_cusolver(const FactorizeProblem& problem) {
  const Tensor columns = solver_columns(problem.op, problem.a);
  const PackedMatrices a = packed_matrices(columns);
  LuFactors lu{columns, room_for_each(columns, {a.rows}, DType::i32),
               room_for_each(columns, {}, DType::i32), take_out_nan(a, true)};
  int* info = ints_in(lu.is_singular);
  const int* has_nan = ints_in(lu.has_nan);
  factorize_lu(a, ints_in(lu.pivots), info);
  for_each(a.device, a.count, [=] __device__(int64_t i) {
    if (has_nan[i] != 0) info[i] = 0;
  });
  if (problem.must_be_regular) require_no_faults(problem, lu.is_singular, kIsSingular);
  return lu;
}

Tensor solve_by_cusolver(const FactorizeProblem& problem, const LuFactors& lu, const Tensor& b,
                         bool transposes) {
  const Tensor sides = solver_columns(problem.op, b);
  solve_with_lu(packed_matrices(lu.values), ints_in(lu.pivots), packed_matrices(sides), transposes);
  put_back_nan(lu.has_nan, sides);
  return sides.transpose(-1, -2);
}

Tensor logdet_by_cusolver(const LuFactors& lu) {
  const PackedMatrices factors = packed_matrices(lu.values);
  const int* pivots = ints_in(lu.pivots);
  const int* is_singular = ints_in(lu.is_singular);
  const int* has_nan = ints_in(lu.has_nan);
  Tensor results = room_for_each(lu.values, {});
  double* out = doubles_in(results);
  const int64_t n = factors.rows;
  for_each(factors.device, factors.count, [=] __device__(int64_t i) {
    using Limits = std::numeric_limits<double>;
    bool is_negative = false;
    double total = 0;
    for (int64_t j = 0; j < n; ++j) {
      const double pivot = factors[i][j * (n + 1)];
      const bool was_swapped = pivots[i * n + j] != j + 1;
      if ((pivot < 0) != was_swapped) is_negative = !is_negative;
      total += std::log(std::abs(pivot));
    }
    if (is_negative || has_nan[i] != 0) total = Limits::quiet_NaN();
    out[i] = is_singular[i] != 0 ? -Limits::infinity() : total;
  });
  return results;
}

// An upper triangle is its own LU, with an L of the identity and no swaps.
Tensor solve_triangle_by_cusolver(const FactorizeProblem& problem, TriangleForm form,
                                  const Tensor& b) {
  const Tensor columns =
      solver_columns(problem.op, form.is_upper ? problem.a : problem.a.transpose(-1, -2));
  const PackedMatrices a = packed_matrices(columns);
  const int64_t n = a.rows;
  const Tensor no_swaps = room_for_each(columns, {n}, DType::i32);
  const Tensor faults = Tensor::zeros({a.count}, DType::i32, a.device);
  int* pivots = ints_in(no_swaps);
  int* is_singular = ints_in(faults);
  for_each(a.device, a.count * n * n, [=] __device__(int64_t i) {
    const int64_t row = i % n;
    if (row > i / n % n) a.first[i] = 0;
    if (row != i / n % n) return;
    pivots[i / n] = static_cast<int>(row + 1);
    if (form.is_unit) a.first[i] = 1;
    if (a.first[i] == 0) is_singular[i / (n * n)] = 1;
  });
  const Tensor sides = solver_columns(problem.op, b);
  solve_with_lu(a, pivots, packed_matrices(sides), !form.is_upper);
  if (problem.must_be_regular && !form.is_unit) require_no_faults(problem, faults, kIsSingular);
  return sides.transpose(-1, -2);
}

Tensor cholesky_by_cusolver(const FactorizeProblem& problem) {
  Tensor columns = solver_columns(problem.op, problem.a);
  const PackedMatrices a = packed_matrices(columns);
  const Tensor faults = room_for_each(columns, {}, DType::i32);
  int* info = ints_in(faults);
  factorize_cholesky(a, info);
  clear_above_diagonal(a);
  const int64_t n = a.rows;
  for_each(a.device, a.count * n, [=] __device__(int64_t i) {
    if (std::isnan(a.first[i * n + i % n])) info[i / n] = 1;
  });
  require_no_faults(problem, faults, kIsIndefinite);
  return columns;
}

QrColumns qr_by_cusolver(const FactorizeProblem& problem) {
  const Tensor columns = solver_columns(problem.op, problem.a);
  const PackedMatrices a = packed_matrices(columns);
  const int64_t k = std::min(a.rows, a.columns);
  const Tensor flags = take_out_nan(a);
  const Tensor taus = room_for_each(columns, {k});
  factorize_qr(a, doubles_in(taus));
  const Tensor r = room_for_each(columns, {a.columns, k});
  double* out = doubles_in(r);
  for_each(a.device, r.numel(), [=] __device__(int64_t i) {
    out[i] = i % k > i / k % a.columns ? 0 : a.first[i / k * a.rows + i % k];
  });
  form_q(a, doubles_in(taus));
  put_back_nan(flags, columns);
  put_back_nan(flags, r);
  return {columns.slice(-2, 0, k).contiguous(), r};
}

Spectrum checked_spectrum(const FactorizeProblem& problem, Spectrum found, const Tensor& flags,
                          const Tensor& faults) {
  for (const Tensor* each : {&found.values, &found.left, &found.right}) put_back_nan(flags, *each);
  require_no_faults(problem, faults, kDidNotConverge);
  return found;
}

Spectrum eigh_by_cusolver(const FactorizeProblem& problem, bool with_vectors) {
  const Tensor columns = solver_columns(problem.op, problem.a);
  const PackedMatrices a = packed_matrices(columns);
  clear_above_diagonal(a);
  const Tensor flags = take_out_nan(a);
  const Tensor values = room_for_each(columns, {a.rows});
  const Tensor faults = room_for_each(columns, {}, DType::i32);
  find_eigenpairs(a, with_vectors, doubles_in(values), ints_in(faults));
  return checked_spectrum(problem, {values, with_vectors ? columns : Tensor()}, flags, faults);
}

Spectrum svd_by_cusolver(const FactorizeProblem& problem, bool with_vectors) {
  const Tensor columns = solver_columns(problem.op, problem.tall());
  const PackedMatrices a = packed_matrices(columns);
  const Tensor flags = take_out_nan(a);
  const Tensor faults = room_for_each(columns, {}, DType::i32);
  Spectrum found{room_for_each(columns, {a.columns})};
  if (with_vectors) {
    found.left = room_for_each(columns, {a.columns, a.rows});
    found.right = room_for_each(columns, {a.columns, a.columns});
  }
  find_singular_triples(a, doubles_in(found.values), doubles_in(found.left),
                        doubles_in(found.right), ints_in(faults));
  if (with_vectors) found.right = copy_of_columns(found.right);
  return checked_spectrum(problem, found, flags, faults);
}

void orient_on_gpu(const Spectrum& spectrum) {
  double* left = doubles_in(spectrum.left);
  double* right = doubles_in(spectrum.right);
  const int64_t m = spectrum.left.shape()[-1];
  const int64_t n = right == nullptr ? 0 : spectrum.right.shape()[-1];
  for_each(spectrum.left.device(), spectrum.values.numel(), [=] __device__(int64_t i) {
    if (!points_backward(left + i * m, m)) return;
    for (int64_t j = 0; j < m; ++j) left[i * m + j] *= -1;
    for (int64_t j = 0; j < n; ++j) right[i * n + j] *= -1;
  });
}

}  // namespace

extern const FactorizeMethod kCusolverFactors{"cuSOLVER",           nullptr,
                                              lu_by_cusolver,       solve_by_cusolver,
                                              logdet_by_cusolver,   solve_triangle_by_cusolver,
                                              cholesky_by_cusolver, qr_by_cusolver,
                                              eigh_by_cusolver,     svd_by_cusolver,
                                              orient_on_gpu};

}  // namespace reel::detail::gpu
