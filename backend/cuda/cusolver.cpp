#include <reel/backend/cuda/cusolver.h>

#include <cusolverDn.h>

#include <reel/backend/cuda/blas_calls.h>
#include <reel/backend/cuda/workspace.h>

namespace reel::detail::gpu {
namespace {

// cuSOLVER has no function that names a status.
void check_solver(cusolverStatus_t status, const char* call) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail("cuSOLVER: {} failed with cusolverStatus_t {}{}", call, static_cast<int>(status),
       status == CUSOLVER_STATUS_ALLOC_FAILED ? ": out of memory" : "");
}

cusolverDnHandle_t make_solver_handle(cudaStream_t stream) {
  cusolverDnHandle_t handle = nullptr;
  check_solver(create_handle(cusolverDnCreate, handle), "cusolverDnCreate");
  check_solver(cusolverDnSetStream(handle, stream), "cusolverDnSetStream");
  return handle;
}

Workspace workspace_of_doubles(Device device, int count) {
  return {device, std::max(count, 1) * sizeof(double)};
}

}  // namespace

void require_solver_size(const char* op, int64_t rows, int64_t columns) {
  if (rows * columns > INT32_MAX) {
    fail("{}: got a matrix [{}, {}]; on a GPU it must have fewer than 2^31 elements", op, rows,
         columns);
  }
}

void factorize_lu(const PackedMatrices& a, int* pivots, int* info) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int n = a.rows;
  int size = 0;
  check_solver(cusolverDnDgetrf_bufferSize(handle.get(), n, n, a[0], n, &size),
               "cusolverDnDgetrf_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(cusolverDnDgetrf(handle.get(), n, n, a[i], n,
                                  static_cast<double*>(workspace.data()), pivots + i * n, info + i),
                 "cusolverDnDgetrf");
  }
}

void solve_with_lu(const PackedMatrices& factors, const int* pivots, const PackedMatrices& sides,
                   bool transposes) {
  const StreamHandle handle(factors.device, make_solver_handle);
  const int n = factors.rows;
  const Workspace info(factors.device, sizeof(int));  // It names a bad argument, if any.
  for (int64_t i = 0; i < factors.count; ++i) {
    check_solver(cusolverDnDgetrs(handle.get(), transposes ? CUBLAS_OP_T : CUBLAS_OP_N, n,
                                  sides.columns, factors[i], n, pivots + i * n, sides[i], n,
                                  static_cast<int*>(info.data())),
                 "cusolverDnDgetrs");
  }
}

void factorize_cholesky(const PackedMatrices& a, int* info) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int n = a.rows;
  int size = 0;
  check_solver(cusolverDnDpotrf_bufferSize(handle.get(), CUBLAS_FILL_MODE_LOWER, n, a[0], n, &size),
               "cusolverDnDpotrf_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(cusolverDnDpotrf(handle.get(), CUBLAS_FILL_MODE_LOWER, n, a[i], n,
                                  static_cast<double*>(workspace.data()), size, info + i),
                 "cusolverDnDpotrf");
  }
}

void factorize_qr(const PackedMatrices& a, double* taus) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int m = a.rows;
  const int n = a.columns;
  int size = 0;
  check_solver(cusolverDnDgeqrf_bufferSize(handle.get(), m, n, a[0], m, &size),
               "cusolverDnDgeqrf_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  const Workspace info(a.device, sizeof(int));
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(cusolverDnDgeqrf(handle.get(), m, n, a[i], m, taus + i * std::min(m, n),
                                  static_cast<double*>(workspace.data()), size,
                                  static_cast<int*>(info.data())),
                 "cusolverDnDgeqrf");
  }
}

void form_q(const PackedMatrices& a, const double* taus) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int m = a.rows;
  const int k = std::min(m, a.columns);
  int size = 0;
  check_solver(cusolverDnDorgqr_bufferSize(handle.get(), m, k, k, a[0], m, taus, &size),
               "cusolverDnDorgqr_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  const Workspace info(a.device, sizeof(int));
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(cusolverDnDorgqr(handle.get(), m, k, k, a[i], m, taus + i * k,
                                  static_cast<double*>(workspace.data()), size,
                                  static_cast<int*>(info.data())),
                 "cusolverDnDorgqr");
  }
}

void find_eigenpairs(const PackedMatrices& a, bool with_vectors, double* values, int* info) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int n = a.rows;
  const auto job = with_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  int size = 0;
  check_solver(cusolverDnDsyevd_bufferSize(handle.get(), job, CUBLAS_FILL_MODE_LOWER, n, a[0], n,
                                           values, &size),
               "cusolverDnDsyevd_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(
        cusolverDnDsyevd(handle.get(), job, CUBLAS_FILL_MODE_LOWER, n, a[i], n, values + i * n,
                         static_cast<double*>(workspace.data()), size, info + i),
        "cusolverDnDsyevd");
  }
}

void find_singular_triples(const PackedMatrices& a, double* values, double* u, double* vh,
                           int* info) {
  const StreamHandle handle(a.device, make_solver_handle);
  const int m = a.rows;
  const int n = a.columns;
  const signed char job = u == nullptr ? 'N' : 'S';
  int size = 0;
  check_solver(cusolverDnDgesvd_bufferSize(handle.get(), m, n, &size),
               "cusolverDnDgesvd_bufferSize");
  const Workspace workspace = workspace_of_doubles(a.device, size);
  const Workspace unconverged = workspace_of_doubles(a.device, n - 1);
  for (int64_t i = 0; i < a.count; ++i) {
    check_solver(cusolverDnDgesvd(handle.get(), job, job, m, n, a[i], m, values + i * n,
                                  u == nullptr ? nullptr : u + i * m * n, m,
                                  vh == nullptr ? nullptr : vh + i * n * n, n,
                                  static_cast<double*>(workspace.data()), size,
                                  static_cast<double*>(unconverged.data()), info + i),
                 "cusolverDnDgesvd");
  }
}

}  // namespace reel::detail::gpu
