#pragma once

#include <cstdint>
#include <cstring>

#include <reel/optim/updater.h>

// Stochastic rounding adds noise to the bits that are about to be dropped. The noise is a hash, so
// it needs no state, and is the same on any number of threads or servers.
namespace reel::detail {

template <class To, class From>
REEL_HOST_DEVICE To same_bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// The last stage of Appleby's MurmurHash3, in which each bit flips half of the others.
constexpr uint32_t scrambled(uint32_t x) {
  x = (x ^ x >> 16) * 0x85EBCA6B;
  x = (x ^ x >> 13) * 0xC2B2AE35;
  return x ^ x >> 16;
}

/// Of the element at this offset, among those of the whole parameter.
constexpr uint32_t position_of(const Update& update, int64_t offset) {
  const Dither& dither = update.dither;
  const int64_t gaps = dither.gap == 0 ? 0 : offset / update.width * dither.gap;
  return static_cast<uint32_t>(dither.first + offset + gaps);
}

/// The bits of a bf16. The value is a part of the hash, so that parameters get different noise.
REEL_HOST_DEVICE inline uint16_t rounded_by_chance(float x, uint32_t key, uint32_t position) {
  const auto bits = same_bits_as<uint32_t>(x);
  const uint32_t noise = scrambled((position * 0x9E3779B9 + key) ^ bits) >> 16;
  return static_cast<uint16_t>((bits + ((bits & 0x7FFFFFFF) < 0x7F800000 ? noise : 0)) >> 16);
}

}  // namespace reel::detail
