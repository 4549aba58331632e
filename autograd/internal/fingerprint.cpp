#include <reel/autograd/internal/fingerprint.h>

#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/digest.h>

namespace reel::detail {
namespace {

// Without the axes that `expand` stretched, and in the order of its memory, so that a transposed
// tensor needs no copy.
Tensor as_stored(Tensor values) {
  for (int axis = 0; axis < values.rank(); ++axis) {
    if (values.strides()[axis] == 0) values = values.slice(axis, 0, 1);
    for (int at = axis; at > 0 && values.strides()[at - 1] < values.strides()[at]; --at)
      values = values.transpose(at - 1, at);
  }
  return values.contiguous();
}

}  // namespace

Tensor fingerprint_of(const Tensor& values) {
  const Tensor stored = values.is_contiguous() ? values : as_stored(values);
  REEL_ON_GPU(stored.device()) {
    Tensor digest = Tensor::zeros({}, DType::i64, stored.device());
    gpu::add_digest(stored, digest);
    return digest;
  }
  return Tensor::full({}, static_cast<int64_t>(digests_of({&stored, 1})[0]), DType::i64,
                      Device::cpu());
}

}  // namespace reel::detail
