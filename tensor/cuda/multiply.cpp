#include <reel/backend/cuda/cublas.h>
#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail::gpu {
namespace {

MatrixLayout matrix_layout(const Tensor& x) {
  const auto strides = x.strides().last(2);
  return {x.shape()[-2], x.shape()[-1], strides[0], strides[1]};
}

Layout batch_layout(const Tensor& x) { return {x.shape().part(0, x.rank() - 2), x.strides()}; }

// With these leading axes, and copied only where cuBLAS could not read it.
Tensor readable(const Tensor& x, Shape batch) {
  batch.push_back(x.shape()[-2]);
  batch.push_back(x.shape()[-1]);
  const Tensor all = (blas_operand(matrix_layout(x)) ? x : x.clone()).expand(batch);
  return batch_layout(all).rank == 1 ? all : all.clone();
}

}  // namespace

void multiply(const Tensor& a, const Tensor& b, const Tensor& c, bool adds) {
  if (c.numel() == 0) return;
  if (a.shape()[-1] == 0) return adds ? void() : c.fill(0);
  const Shape batch = c.shape().part(0, c.rank() - 2);
  const Tensor left = readable(a, batch);
  const Tensor right = readable(b, batch);
  run_products(
      c.device(),
      {.plan = plan_gemm(matrix_layout(left), matrix_layout(right), matrix_layout(c)).value(),
       .count = batch.numel(),
       .a = left.raw_data(),
       .b = right.raw_data(),
       .c = c.output_bytes(),
       .a_step = batch_layout(left).run_stride(),
       .b_step = batch_layout(right).run_stride(),
       .c_step = batch_layout(c).run_stride(),
       .dtype = a.dtype(),
       .c_dtype = c.dtype(),
       .adds = adds});
}

}  // namespace reel::detail::gpu
