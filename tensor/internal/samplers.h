#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include <reel/base/host_device.h>
#include <reel/tensor/internal/philox.h>

// From random bits to floats, on any device.
namespace reel::detail {

enum class Distribution { uniform, normal };

/// One block of 128 bits makes two doubles or four narrower numbers.
template <class T>
inline constexpr int kPerBlock = sizeof(T) == 8 ? 2 : 4;

constexpr uint64_t join(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

/// The i-th multiple of 2^-bits in [0, 1) that a block holds.
template <class T>
constexpr double fraction(const PhiloxBlock& block, size_t i, int bits) {
  const uint64_t word =
      kPerBlock<T> == 2 ? join(block[2 * i], block[2 * i + 1]) : join(block[i], 0);
  return static_cast<double>(word >> (64 - bits)) / static_cast<double>(uint64_t{1} << bits);
}

template <class T>
constexpr int significand_bits() {
  if constexpr (std::is_class_v<T>) {
    return T::kFractionBits + 1;
  } else {
    return std::numeric_limits<T>::digits;
  }
}

/// Writes those of `count` values that come from the block at `index`.
template <class T>
REEL_HOST_DEVICE void sample_into(T* values, int64_t count, Distribution distribution,
                                  const PhiloxPlace& first, int64_t index) {
  const PhiloxBlock block = first.block(index);
  const auto put = [&](int i, double value) {
    if (index * kPerBlock<T> + i < count) values[index * kPerBlock<T> + i] = static_cast<T>(value);
  };
  for (int i = 0; i < kPerBlock<T>; i += 2) {
    if (distribution == Distribution::uniform) {
      // With no more bits than T holds, nothing rounds up to 1.
      put(i, fraction<T>(block, i, significand_bits<T>()));
      put(i + 1, fraction<T>(block, i + 1, significand_bits<T>()));
      continue;
    }
    // The Box-Muller transform.
    constexpr int kBits = kPerBlock<T> == 2 ? 53 : 32;
    const double radius = std::sqrt(-2 * std::log(1 - fraction<T>(block, i, kBits)));
    const double angle = 2 * std::numbers::pi * fraction<T>(block, i + 1, kBits);
    put(i, radius * std::cos(angle));
    put(i + 1, radius * std::sin(angle));
  }
}

/// On a CPU's vectors: the normal numbers that `sample_into` rounds to a narrow float, for some
/// blocks from `index` on. The first array has the even ones, and the second the odd ones.
inline constexpr int64_t kNormalBlocks = 16;
using NormalPairs = std::array<std::array<double, 2 * kNormalBlocks>, 2>;
void draw_normal_pairs(const PhiloxPlace& first, int64_t index, NormalPairs& pairs);

}  // namespace reel::detail
