#include <reel/optim/internal/symmetric_product.h>

#include <reel/kernels/products.h>

namespace reel::detail {

// By strips of columns, each from the diagonal down, so that b is packed just once.
Tensor symmetric_product(const Tensor& a, const Tensor& b, DType dtype) {
  constexpr int64_t kWidestPanel = 64;
  const int64_t size = a.shape()[0];
  // On a GPU, more launches would cost more than they save.
  const int64_t width = a.device().is_cpu() ? kWidestPanel : size;
  Tensor product = Tensor::empty({size, size}, dtype, a.device());
  for (int64_t begin = 0; begin < size; begin += width) {
    const int64_t end = begin + width;
    const Tensor strip = product.slice(1, begin, end);
    multiply(a.slice(0, begin, size), {b.slice(0, begin, end), true}, strip.slice(0, begin, size));
    strip.slice(0, 0, begin)
        .copy_from(product.slice(0, begin, end).slice(1, 0, begin).transpose(0, 1));
  }
  return product;
}

}  // namespace reel::detail
