#include <reel/backend/cuda/cublas.h>

#include <cublas_v2.h>

#include <map>

#include <reel/backend/cuda.h>
#include <reel/backend/cuda/per_device.h>
#include <reel/backend/cuda/runtime.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail::gpu {
namespace {

void check_blas(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLAS: {} failed: {}", call, cublasGetStatusString(status));
}

// cuBLAS needs some memory of its own.
void start_products(const char* call, FunctionRef<cublasStatus_t()> start) {
  cublasStatus_t status = start();
  if (status == CUBLAS_STATUS_ALLOC_FAILED) {
    empty_caches();
    status = start();
  }
  check_blas(status, call);
}

// One for each stream: a handle's workspace is shared by its calls, and cuBLAS repeats its bits
// only while they stay in order.
struct Handles {
  cublasHandle_t for_stream(cudaStream_t stream) {
    if (const auto found = by_stream.find(stream); found != by_stream.end()) return found->second;
    cublasHandle_t handle = nullptr;
    if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) {  // It has several statuses for that.
      empty_caches();
      check_blas(cublasCreate(&handle), "cublasCreate");
    }
    check_blas(cublasSetStream(handle, stream), "cublasSetStream");
    check_blas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
               "cublasSetMathMode");
    return by_stream[stream] = handle;
  }

  Device device;
  Mutex mutex = {};
  std::map<cudaStream_t, cublasHandle_t> by_stream = {};
};

cudaDataType_t type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::f32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t arithmetic_for(DType dtype) {
  if (dtype == DType::f64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::f32 && cuda::tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation_for(const BlasOperand& x) {
  return x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void run_products(Device device, const Products& p) {
  const GemmPlan& plan = p.plan;
  if (std::max({plan.m, plan.n, plan.k, p.count}) > INT32_MAX) {
    fail("matmul: got {} products of [{}, {}] x [{}, {}]; on a GPU each number must be below 2^31",
         p.count, plan.n, plan.k, plan.k, plan.m);
  }
  Handles& handles = PerDevice<Handles>::at(device);
  const std::scoped_lock lock(handles.mutex);
  cublasHandle_t handle = handles.for_stream(use_current_stream(device));
  visit_real(widened(p.dtype), [&]<class T>() {
    const T alpha = 1;
    const T beta = p.adds ? 1 : 0;
    const cudaDataType_t type = type_of(p.dtype);
    if (p.count == 1) {
      return start_products("cublasGemmEx", [&] {
        return cublasGemmEx(handle, operation_for(plan.first), operation_for(plan.second), plan.m,
                            plan.n, plan.k, &alpha, p.b, type, plan.first.leading, p.a, type,
                            plan.second.leading, &beta, p.c, type_of(p.c_dtype), plan.c_leading,
                            arithmetic_for(p.dtype), CUBLAS_GEMM_DEFAULT);
      });
    }
    start_products("cublasGemmStridedBatchedEx", [&] {
      return cublasGemmStridedBatchedEx(
          handle, operation_for(plan.first), operation_for(plan.second), plan.m, plan.n, plan.k,
          &alpha, p.b, type, plan.first.leading, p.b_step, p.a, type, plan.second.leading, p.a_step,
          &beta, p.c, type_of(p.c_dtype), plan.c_leading, p.c_step, p.count,
          arithmetic_for(p.dtype), CUBLAS_GEMM_DEFAULT);
    });
  });
}

}  // namespace reel::detail::gpu
