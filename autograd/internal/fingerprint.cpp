#include <reel/autograd/internal/fingerprint.h>

#include <reel/tensor/cuda/kernels.h>
#include <reel/tensor/internal/digest.h>

namespace reel::detail {
namespace {

struct Stored {
  Tensor values;
  uint32_t order = 0;  // What was done to the axes.
};

// Without the axes that `expand` stretched, and in the order of its memory, so that a transposed
// tensor needs no copy.
Stored as_stored(Tensor values) {
  if (values.is_contiguous()) return {std::move(values)};
  uint32_t order = 0;
  for (int axis = 0; axis < values.rank(); ++axis) {
    if (values.strides()[axis] == 0) values = values.slice(axis, 0, 1);
    order = 31 * order + static_cast<uint32_t>(values.shape()[axis]);
    for (int at = axis; at > 0 && values.strides()[at - 1] < values.strides()[at]; --at) {
      values = values.transpose(at - 1, at);
      order = 31 * order + at;
    }
  }
  return {values.contiguous(), order};
}

}  // namespace

Tensor fingerprint_of(const Tensor& values) {
  const Stored stored = as_stored(values);
  const auto as_tensor = [&](uint32_t bits) {
    return Tensor::full({}, static_cast<int32_t>(bits), DType::i32, values.device());
  };
  REEL_ON_GPU(values.device()) {
    Tensor digest = as_tensor(stored.order);
    gpu::add_digest(stored.values, digest);
    return digest;
  }
  return as_tensor(stored.order + digests_of({&stored.values, 1})[0]);
}

}  // namespace reel::detail
