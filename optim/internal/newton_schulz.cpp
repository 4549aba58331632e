// A step multiplies a wide X by a polynomial P of its Gram matrix G = X X^T. The next Gram matrix
// is P G P, so a second step can be joined to P on the small side, and spare two long products.
// That pays unless X is nearly square.
//
// In bf16 that is about as accurate as single steps, but only for two at a time, and not for the
// first, whose errors all later ones magnify. Nor is it for a long iteration: rounding now and then
// lifts a singular value past 1.26, from where Muon's polynomial makes it grow without bound.

#include <reel/optim/internal/newton_schulz.h>

#include <reel/backend/internal/visit.h>
#include <reel/ops/fuse.h>
#include <reel/ops/matmul.h>
#include <reel/ops/shapes.h>
#include <reel/optim/internal/symmetric_product.h>

namespace reel::detail {

Tensor newton_schulz(const Tensor& x, const std::array<double, 3>& coefficients, int steps) {
  const int64_t size = x.shape()[0];
  if (size > x.shape()[1])
    return newton_schulz(x.transpose(0, 1), coefficients, steps).transpose(0, 1).contiguous();

  const DType dtype = x.dtype();
  const DType wide = widened(dtype);
  const Tensor identity = eye(size, wide, x.device());
  // Polynomials of one symmetric matrix commute, so their products are symmetric too.
  const auto times = [&](const Tensor& a, const Tensor& b) {
    return symmetric_product(a, b, dtype);
  };
  const auto polynomial = [&](const Tensor& gram) -> Tensor {
    return fuse([&](auto one, auto first, auto second) {
      const auto [a, b, c] = coefficients;
      return cast(a * one + b * cast(first, wide) + c * second, dtype);
    })(identity, gram, symmetric_product(gram, gram, wide));
  };

  const bool joins_steps = steps <= 5 && 2 * x.shape()[1] >= 3 * size;
  Tensor result = x.contiguous();
  for (int done = 0; done < steps; ++done) {
    const Tensor gram = times(result, result);
    Tensor factor = polynomial(gram);
    if (joins_steps && done > 0 && (steps - done) % 2 == 0) {
      factor = times(polynomial(times(factor, times(factor, gram))), factor);
      ++done;
    }
    result = matmul(factor, result);
  }
  return result;
}

}  // namespace reel::detail
