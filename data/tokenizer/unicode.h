#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reel::detail {

/// How many bytes at the start are whole UTF-8 characters.
size_t utf8_prefix_size(std::string_view text);

/// The start of a text that may be long or may not be UTF-8, for a message.
std::string utf8_excerpt(std::string_view text, size_t most_bytes = 80);

/// UTF-8 text in Unicode's normalization form C.
std::string to_nfc(std::string_view text);

/// The bytes that a vocabulary means by this UTF-8 text. It writes a byte as the character of that
/// number, or if that is not visible, as one from U+0100 on. Nothing if there is another character.
std::optional<std::string> bytes_spelled_by(std::string_view spelling);

}  // namespace reel::detail
