#include <reel/autograd/internal/fingerprint.h>

#include <array>
#include <bit>
#include <cstring>

#include <reel/tensor/cuda/kernels.h>

namespace reel::detail {
namespace {

// Fletcher's sums, in lanes that the compiler makes vectors. A word's upper half also counts in its
// lower one, or changes of sign would cancel in pairs.
uint64_t checksum_of(const std::byte* bytes, size_t count) {
  using Lanes = std::array<uint64_t, 4>;
  Lanes sums{};
  Lanes weighted{};
  const auto add = [&](const std::byte* from, size_t size) {
    Lanes words{};
    std::memcpy(words.data(), from, size);
    for (size_t i = 0; i < words.size(); ++i) weighted[i] += sums[i] += words[i] ^ (words[i] >> 32);
  };
  for (; count >= sizeof(Lanes); bytes += sizeof(Lanes), count -= sizeof(Lanes))
    add(bytes, sizeof(Lanes));
  if (count > 0) add(bytes, count);
  uint64_t all = 0;
  for (const Lanes& lanes : {sums, weighted}) {
    for (const uint64_t lane : lanes) all = std::rotl((all ^ lane) * 0x9E3779B97F4A7C15, 29);
  }
  return all;
}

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
    const DType dtype = stored.dtype() == DType::f64 ? DType::f64 : DType::f32;
    const Tensor row =
        (is_floating(stored.dtype()) ? stored : stored.to(dtype)).reshape({1, stored.numel()});
    Tensor squares = Tensor::zeros({1, 1}, dtype, stored.device());
    if (row.numel() > 0) gpu::multiply(row, row.transpose(0, 1), squares);
    return squares;
  }
  const uint64_t checksum = checksum_of(static_cast<const std::byte*>(stored.raw_data()),
                                        stored.numel() * size_of(stored.dtype()));
  // As many bits as a double holds.
  return Tensor::full({}, static_cast<double>(checksum >> 11), DType::f64, Device::cpu());
}

bool are_same_fingerprints(const Tensor& a, const Tensor& b) {
  return std::bit_cast<uint64_t>(a.item()) == std::bit_cast<uint64_t>(b.item());
}

}  // namespace reel::detail
