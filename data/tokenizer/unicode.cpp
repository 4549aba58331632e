#include <reel/data/tokenizer/unicode.h>

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace reel::detail {
namespace {

constexpr auto kNfcOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

bool is_ascii_byte(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

// Takes a character from a text that is not empty. Returns -1, and takes nothing, for what is not
// UTF-8.
int32_t take_code_point(std::string_view& text) {
  int32_t code = -1;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (size < 0) return -1;
  text.remove_prefix(size);
  return code;
}

int combining_class_of(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Moves decomposed characters to the end of a text. It sorts their marks itself, because
// `utf8proc_map` takes quadratic time for a long run of them.
void append_composed(std::vector<int32_t>& codes, std::string& text) {
  const auto is_mark = [](int32_t code) { return combining_class_of(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (end - begin < 2) continue;
    std::multimap<int, int32_t> by_class;  // Equal classes keep their order.
    for (auto mark = begin; mark != end; ++mark) by_class.emplace(combining_class_of(*mark), *mark);
    std::transform(by_class.begin(), by_class.end(), begin,
                   [](const auto& mark) { return mark.second; });
  }
  codes.push_back(0);  // Room for the zero byte that it writes.
  const auto size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, kNfcOptions);
  text.append(reinterpret_cast<const char*>(codes.data()), size);
  codes.clear();
}

}  // namespace

size_t utf8_prefix_size(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty()) {
    if (is_ascii_byte(rest[0])) {
      rest.remove_prefix(1);
    } else if (take_code_point(rest) < 0) {
      break;
    }
  }
  return text.size() - rest.size();
}

std::string utf8_excerpt(std::string_view text, size_t most_bytes) {
  const size_t size = utf8_prefix_size(text.substr(0, most_bytes));
  return std::string(text.substr(0, size)) + (size < text.size() ? "..." : "");
}

std::string to_nfc(std::string_view text) {
  // It joins with nothing, but utf8proc 2.8 drops it after a Hangul syllable.
  constexpr int32_t kJungseongOYae = 0x11A7;
  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  while (!text.empty()) {
    // Of a run of ASCII, only the last character can join with another.
    const size_t plain = std::find_if_not(text.begin(), text.end(), is_ascii_byte) - text.begin();
    if (plain > 1) {
      result += text.substr(0, plain - 1);
      text.remove_prefix(plain - 1);
    }
    do {
      const int32_t code = take_code_point(text);
      if (code == kJungseongOYae) append_composed(codes, result);
      std::array<int32_t, 4> parts{};  // No character has more.
      const auto count =
          utf8proc_decompose_char(code, parts.data(), parts.size(), kNfcOptions, nullptr);
      codes.insert(codes.end(), parts.begin(), parts.begin() + std::min(count, std::ssize(parts)));
    } while (!text.empty() && !is_ascii_byte(text[0]));
    append_composed(codes, result);
  }
  return result;
}

std::optional<std::string> bytes_spelled_by(std::string_view spelling) {
  static constexpr auto kByteOfCode = [] {
    std::array<int16_t, 0x144> bytes{};
    bytes.fill(-1);
    for (int16_t byte = 0, spare = 0x100; byte < 256; ++byte) {
      const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      bytes[is_visible ? byte : spare++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const int32_t code = take_code_point(spelling);
    if (code < 0 || code >= std::ssize(kByteOfCode) || kByteOfCode[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCode[code]);
  }
  return bytes;
}

}  // namespace reel::detail
