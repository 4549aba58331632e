#pragma once

#include <reel/base/internal/integers.h>
#include <reel/optim/internal/rounding.h>

// Adam's moments in a byte each. A code is a small float with three bits of mantissa, and a block
// of a row shares one more byte: the exponent of its largest number. Because that scale is a power
// of two, a change of it moves no number. Codes are rounded by chance, since a second moment
// changes by a thousandth in a step, which rounding to nearest would always undo.
//
// Slots 0 and 1 are the codes of the two moments, and slots 2 and 3 their exponents.
namespace reel::detail {

inline constexpr int kCodeBlock = 32;

constexpr int64_t blocks_in_a_row(int64_t width) { return ceil_div(width, kCodeBlock); }

/// The first moment has a sign, and spans 16 powers of two; less than that counts as 0. The second
/// spans 32, and less counts as the least, which only shortens a step.
template <bool IsSigned>
struct SlotCode {
  static constexpr int32_t kSizes = IsSigned ? 128 : 256;
  static constexpr int kDropped = 20;

  /// A size's exponent and three bits, rounded. Equal numbers round alike in one step.
  REEL_HOST_DEVICE static int32_t level_of(float x, uint32_t key) {
    constexpr int32_t kLargestFinite = 0x7F7;
    const auto bits = same_bits_as<uint32_t>(x);
    const uint32_t noise = scrambled(bits ^ key) >> (32 - kDropped);
    const auto level = static_cast<int32_t>(((bits & 0x7FFFFFFF) + noise) >> kDropped);
    return level < kLargestFinite ? level : kLargestFinite;
  }

  static constexpr int32_t level_below_codes(int32_t exponent) { return 8 * exponent + 8 - kSizes; }

  template <class T>
  REEL_HOST_DEVICE static void encode(const T* numbers, int count, uint32_t key, uint8_t* codes,
                                      uint8_t& exponent) {
    std::array<int32_t, kCodeBlock> levels;
    int32_t top = 0;
    for (int i = 0; i < count; ++i) {
      levels[i] = level_of(static_cast<float>(numbers[i]), key);
      top = levels[i] > top ? levels[i] : top;
    }
    for (int i = 0; i < count; ++i) {
      const int32_t size = levels[i] - level_below_codes(top / 8);
      const int32_t at_least = size > 0 ? size : int32_t{!IsSigned};
      const int32_t kept = levels[i] == 0 ? 0 : at_least;
      levels[i] = kept + (IsSigned && numbers[i] < 0 ? kSizes : 0);
    }
    for (int i = 0; i < count; ++i) codes[i] = static_cast<uint8_t>(levels[i]);
    exponent = static_cast<uint8_t>(top / 8);
  }

  REEL_HOST_DEVICE static float decode(uint32_t code, int32_t exponent) {
    const uint32_t size = code % kSizes;
    const uint32_t level = size + static_cast<uint32_t>(level_below_codes(exponent));
    return same_bits_as<float>(size == 0 ? 0 : level << kDropped | code / kSizes << 31);
  }
};

/// For `encode`.
constexpr uint32_t code_key(const Update& update) {
  return scrambled(static_cast<uint32_t>(update.step.count));
}

}  // namespace reel::detail
