#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <reel/base/host_device.h>
#include <reel/tensor/tensor.h>

// Telling whether tensors on different machines hold the same bits, at the speed of reading them.
namespace reel::detail {

/// Of the elements of each, in order. It is the same for any strides, device and number of threads.
/// It waits once for the GPUs.
std::vector<uint64_t> digests_of(std::span<const Tensor> tensors);

/// A digest is the sum of these over the 8-byte words, so the order of adding does not matter.
REEL_HOST_DEVICE inline uint64_t digest_term(uint64_t word, uint64_t place) {
  const uint64_t keyed = word ^ ((place + 1) * 0x9E3779B97F4A7C15);
  return (keyed & 0xFFFFFFFF) * (keyed >> 32) + word;
}

namespace gpu {
/// Adds the digest of a contiguous tensor to `sum`, one i64 on its device.
void add_digest(const Tensor& tensor, const Tensor& sum);
}  // namespace gpu

}  // namespace reel::detail
