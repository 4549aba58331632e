#include <type_traits>

#include <reel/backend/cpu/targets.h>
#include <reel/kernels/cpu/blas_call.h>
#include <reel/kernels/cpu/gemm_library.h>

// Declared here because every vendor has the same functions under a different header name.
extern "C" {
void cblas_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                 const float* a, int lda, const float* b, int ldb, float beta, float* c, int ldc);
void cblas_dgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, double alpha,
                 const double* a, int lda, const double* b, int ldb, double beta, double* c,
                 int ldc);
}

namespace reel::detail {
namespace {

constexpr int kRowMajor = 101;
constexpr int kAsItIs = 111;
constexpr int kTransposed = 112;

template <class T>
int form_of(const Matrix<T>& x) {
  return x.column_stride == 1 ? kAsItIs : kTransposed;
}

template <class T>
int leading_stride(const Matrix<T>& x) {
  return static_cast<int>(x.column_stride == 1 ? x.row_stride : x.column_stride);
}

}  // namespace

bool library_is_faster() { return is_faster(BlasCall::loaded_library(), simd::active_set()); }

template <class T>
void call_library(const LibraryCall<T>& p) {
  const auto call = [&](auto routine) {
    routine(kRowMajor, form_of(p.a), form_of(p.b), static_cast<int>(p.m), static_cast<int>(p.n),
            static_cast<int>(p.k), 1, p.a.data, leading_stride(p.a), p.b.data, leading_stride(p.b),
            p.adds ? 1 : 0, p.c, static_cast<int>(p.c_stride));
  };
  const BlasCall guard;
  if constexpr (std::is_same_v<T, float>) {
    call(cblas_sgemm);
  } else {
    call(cblas_dgemm);
  }
}

template void call_library(const LibraryCall<float>&);
template void call_library(const LibraryCall<double>&);

}  // namespace reel::detail
