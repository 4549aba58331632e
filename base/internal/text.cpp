#include <reel/base/internal/text.h>

#include <cxxabi.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace reel::detail {

std::string joined(const std::vector<std::string>& items, const char* separator) {
  std::string text;
  for (const std::string& item : items)
    text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

std::string shortened(const std::string& text) {
  size_t end = 200;
  if (text.size() <= end) return text;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return text.substr(0, end) + "...";
}

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return readable == nullptr ? type.name() : readable.get();
}

std::string plain_name_of(const std::type_info& type) {
  std::string name = name_of(type);
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

bool is_utf8(const std::string& text) {
  if (std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte < 0x80; }))
    return true;
  try {
    return !nlohmann::json(text).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// JSON writes quotes, backslashes and line breaks as DOT does. Graphviz also reads HTML entities.
std::string dot_string(const std::string& text) {
  std::string plain;
  for (const char letter : text) {
    const bool is_control = static_cast<unsigned char>(letter) < ' ' && letter != '\n';
    plain += is_control ? ' ' : letter;
    if (letter == '&') plain += "amp;";
  }
  // It copies these two into SVG, where XML forbids them.
  for (const char* forbidden : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = 0; (at = plain.find(forbidden, at)) != std::string::npos;)
      plain.replace(at, 3, "\uFFFD");
  }
  // It refuses a quoted string of 16 KiB, and joins shorter ones.
  std::vector<std::string> pieces(1);
  for (const char letter : plain) {
    if (pieces.back().size() >= 4096 && (letter & 0xC0) != 0x80) pieces.emplace_back();
    pieces.back() += letter;
  }
  for (std::string& piece : pieces) piece = json_string(piece);
  return joined(pieces, " + ");
}

}  // namespace reel::detail
