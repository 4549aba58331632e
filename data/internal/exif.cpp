#include <reel/data/internal/exif.h>

#include <cstdint>

namespace reel::detail {

std::optional<int> exif_orientation(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kShort = 3;
  constexpr uint64_t kLong = 4;
  constexpr uint64_t kEntryBytes = 12;

  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) return std::nullopt;
  // One that reaches past the end is 0, which is no tag, type or orientation.
  const auto number = [&](uint64_t place, uint64_t bytes) {
    uint64_t value = 0;
    if (place + bytes > exif.size()) return value;
    for (uint64_t i = 0; i < bytes; ++i)
      value = value << 8 | static_cast<uint8_t>(exif[place + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };

  // Only the first directory is about the image itself. Each entry is a tag, type, count and value.
  const uint64_t directory = number(4, 4);
  const uint64_t entries = number(directory, 2);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    const uint64_t type = number(entry + 2, 2);
    if (number(entry, 2) != kOrientationTag || (type != kShort && type != kLong)) continue;
    const uint64_t value = number(entry + 8, type == kShort ? 2 : 4);
    if (value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return std::nullopt;
}

}  // namespace reel::detail
