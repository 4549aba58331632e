#include "corpus.h"

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <numeric>
#include <stdexcept>
#include <unordered_map>

namespace {

// The soft hyphen and the joiners stand inside words, and change only how they are drawn.
constexpr std::wstring_view kUnseen = L"\u00AD\u200C\u200D\u2060";

// Calls `visit(word)` for each word, and returns how many bytes were not UTF-8.
int64_t for_each_word(std::string_view text, const auto& visit) {
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr &&
      std::setlocale(LC_CTYPE, "en_US.UTF-8") == nullptr) {
    throw std::runtime_error("this system lacks the locale C.UTF-8, which tells letters apart");
  }
  // Accents, tones, viramas and so on. Only glibc has a class for them.
  const auto is_mark = [marks = std::wctype("combining")](wchar_t letter) {
    if (marks != 0) return std::iswctype(letter, marks) != 0;
    return letter >= L'\u0300' && wcwidth(letter) == 0 &&
           kUnseen.find(letter) == std::wstring_view::npos;
  };
  int64_t invalid_bytes = 0;
  std::string word;
  while (!text.empty() || !word.empty()) {
    wchar_t letter = L' ';
    std::mbstate_t state{};
    size_t length = text.empty() ? 0 : std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (length > text.size()) ++invalid_bytes;
    if (!text.empty() && (length == 0 || length > text.size())) length = 1;
    text.remove_prefix(length);
    if (std::iswalpha(letter) != 0 || (!word.empty() && is_mark(letter))) {
      std::array<char, MB_LEN_MAX> bytes;
      word.append(bytes.data(),
                  std::wcrtomb(bytes.data(), static_cast<wchar_t>(std::towlower(letter)), &state));
    } else if (!word.empty() && kUnseen.find(letter) == std::wstring_view::npos) {
      visit(word);
      word.clear();
    }
  }
  return invalid_bytes;
}

}  // namespace

Corpus::Corpus(std::string_view utf8, int64_t min_count) {
  // Words are first numbered as they come.
  std::unordered_map<std::string, int32_t> numbers;
  std::vector<std::pair<const std::string*, int64_t>> seen;
  invalid_bytes = for_each_word(utf8, [&](const std::string& word) {
    const auto [entry, is_new] = numbers.try_emplace(word, static_cast<int32_t>(seen.size()));
    if (is_new) seen.emplace_back(&entry->first, 0);
    ++seen[entry->second].second;
    text.push_back(entry->second);
  });

  std::vector<int32_t> by_count(seen.size());
  std::iota(by_count.begin(), by_count.end(), 0);
  std::ranges::sort(by_count, {},
                    [&](int32_t number) { return std::pair(-seen[number].second, number); });
  std::vector<int32_t> ids(seen.size(), -1);
  for (const int32_t number : by_count) {
    const auto [word, count] = seen[number];
    if (count < min_count) break;
    ids[number] = static_cast<int32_t>(words.size());
    words.push_back(*word);
    counts.push_back(count);
  }
  for (int32_t& word : text) word = ids[word];
  std::erase(text, -1);
}

std::optional<int64_t> Corpus::id_of(std::string_view word) const {
  std::vector<std::string> parts;
  for_each_word(word, [&](const std::string& part) { parts.push_back(part); });
  const auto found = parts.size() == 1 ? std::ranges::find(words, parts[0]) : words.end();
  if (found == words.end()) return std::nullopt;
  return found - words.begin();
}
