#pragma once

#include <string>
#include <string_view>

namespace reel::detail {

/// Whatever the locale.
inline std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
  return lower;
}

}  // namespace reel::detail
