// LAPACK's divide and conquer.

#include <reel/kernels/cpu/factorize_library.h>

#include <reel/backend/scratch.h>
#include <reel/kernels/cpu/blas_call.h>

// Fortran passes the length of each string after the other arguments.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void dstedc_(const char* job, const int* n, double* d, double* e, double* z, const int* ldz,
             double* work, const int* lwork, int* iwork, const int* liwork, int* info,
             size_t job_length);
void dbdsdc_(const char* triangle, const char* job, const int* n, double* d, double* e, double* u,
             const int* ldu, double* vt, const int* ldvt, double* q, int* iq, double* work,
             int* iwork, int* info, size_t triangle_length, size_t job_length);
}
// NOLINTEND(readability-identifier-naming)

namespace reel::detail::dense {

bool diagonalize_tridiagonal(int n, double* diagonal, double* beside, double* vectors) {
  const int work_size = vectors == nullptr ? 1 : 1 + 4 * n + n * n;
  const int integer_count = 3 + 5 * n;
  const ScratchArray<double> work(work_size);
  const ScratchArray<int> integers(integer_count);
  double unused = 0;
  int info = 0;
  const BlasCall call;
  dstedc_(vectors == nullptr ? "N" : "I", &n, diagonal, beside,
          vectors == nullptr ? &unused : vectors, &n, work.data(), &work_size, integers.data(),
          &integer_count, &info, 1);
  return info == 0;
}

bool diagonalize_bidiagonal(int n, double* diagonal, double* beside, double* u, double* vh) {
  const int64_t order = n;
  const ScratchArray<double> work(order * (u == nullptr ? 4 : 3 * order + 4));
  const ScratchArray<int> integers(8 * order);
  double unused = 0;
  int unused_integer = 0;
  int info = 0;
  const BlasCall call;
  dbdsdc_("U", u == nullptr ? "N" : "I", &n, diagonal, beside, u == nullptr ? &unused : u, &n,
          u == nullptr ? &unused : vh, &n, &unused, &unused_integer, work.data(), integers.data(),
          &info, 1, 1);
  return info == 0;
}

}  // namespace reel::detail::dense
