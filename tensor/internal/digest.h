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
std::vector<uint32_t> digests_of(std::span<const Tensor> tensors);
inline uint32_t digest_of(const Tensor& tensor) { return digests_of({&tensor, 1}).front(); }

/// Checkpoints hold digests, so this formula is part of their format.
/// A digest is the sum of these over the 4-byte words, so the order of adding does not matter. No
/// two words have the same term at one place, so a change to a single word always shows.
REEL_HOST_DEVICE inline uint32_t digest_term(uint32_t word, uint32_t place) {
  const uint32_t keyed = word + place * 0x9E3779B9;
  const uint32_t mixed = (keyed ^ keyed >> 16) * 0x85EBCA6B;
  return mixed ^ mixed >> 13;
}

namespace gpu {
/// Adds the digest of a contiguous tensor to `sum`, one i32 on its device.
void add_digest(const Tensor& tensor, const Tensor& sum);
}  // namespace gpu

}  // namespace reel::detail
