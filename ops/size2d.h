#pragma once

#include <cstdint>
#include <string>

namespace reel {

/// A setting for both axes of an image: `3`, or `{3, 1}`.
struct Size2d {
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t down, int64_t across) : height(down), width(across) {}
  bool operator==(const Size2d&) const = default;

  int64_t height, width;  ///< Down the image, and across it.
};

/// "3", or "{3, 1}".
std::string to_string(const Size2d& size);

}  // namespace reel
