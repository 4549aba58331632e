#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>
#include <reel/base/error.h>

#include <memory>
#include <queue>
#include <sstream>
#include <unordered_map>

#include "../common/files.h"
#include "json_file.h"

namespace {

using reel::Error;

constexpr std::string_view kEndOfText = "<|endoftext|>";

// The files write a byte as the character of that number, or if that is not visible, as one from
// U+0100 on.
std::array<std::string, 256> spellings_of_bytes() {
  std::array<std::string, 256> spellings;
  for (int byte = 0, spare = 0x100; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = is_visible ? byte : spare++;
    spellings[byte] = code < 0x80 ? std::string{static_cast<char>(code)}
                                  : std::string{static_cast<char>(0xC0 | code >> 6),
                                                static_cast<char>(0x80 | (code & 0x3F))};
  }
  return spellings;
}

// Any other character, as in an added token, stands for itself.
std::string spelled_by(std::string_view spelling,
                       const std::unordered_map<std::string_view, char>& bytes) {
  std::string token;
  while (!spelling.empty()) {
    const auto found = bytes.find(spelling.substr(0, 2));
    const bool is_pair = found != bytes.end();
    token += is_pair ? found->second : spelling[0];
    spelling.remove_prefix(is_pair ? found->first.size() : 1);
  }
  return token;
}

// Contractions; runs of letters, of digits or of other marks, each with one space before; spaces.
std::vector<std::string_view> words_of(std::string_view text) {
  constexpr std::string_view kPattern =
      R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}++|\p{N}++|[^\p{WSpace}\p{L}\p{N}]++)|\p{WSpace}+(?!\P{WSpace})|\p{WSpace})";
  const auto bytes = [](std::string_view view) {
    return reinterpret_cast<PCRE2_SPTR>(view.data());
  };
  static const pcre2_code* const pattern = [&] {
    int status = 0;
    size_t offset = 0;
    return pcre2_compile(bytes(kPattern), kPattern.size(), PCRE2_UTF | PCRE2_ANCHORED, &status,
                         &offset, nullptr);
  }();
  if (pattern == nullptr) throw Error("the tokenizer needs PCRE2 10.40 or later, with Unicode");
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size()) {
    const int status = pcre2_match(pattern, bytes(text), text.size(), start,
                                   start == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status < 0) {
      const size_t place = pcre2_get_startchar(match.get());
      throw Error(fmt::format(
          "the text is not UTF-8 after \"{}\"; save it as that",
          text.substr(place - std::min<size_t>(place, 30), std::min<size_t>(place, 30))));
    }
    words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
  }
  return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::string& folder) {
  std::unordered_map<std::string, int64_t> ids;
  read_json(folder + "/vocab.json", [&](const nlohmann::json& json) {
    for (const auto& [spelling, id] : json.get_ref<const nlohmann::json::object_t&>())
      ids[spelling] = whole_number(id);
  });
  tokens_.resize(ids.size());
  const std::array spellings = spellings_of_bytes();
  std::unordered_map<std::string_view, char> bytes;
  for (size_t byte = 0; byte < 256; ++byte) bytes[spellings[byte]] = static_cast<char>(byte);
  std::vector<bool> is_taken(ids.size());
  for (const auto& [spelling, id] : ids) {
    if (id < 0 || id >= size() || is_taken[id]) {
      throw Error(fmt::format(
          "'{}/vocab.json' has a wrong id for '{}'; each must have its own whole number below {}",
          folder, spelling, size()));
    }
    is_taken[id] = true;
    tokens_[id] = spelled_by(spelling, bytes);
  }
  const auto id_of = [&](const std::string& spelling) {
    const auto found = ids.find(spelling);
    if (found == ids.end())
      throw Error(fmt::format("'{}/vocab.json' has no id for '{}'", folder, spelling));
    return found->second;
  };
  end_of_text_ = id_of(std::string(kEndOfText));
  for (size_t byte = 0; byte < 256; ++byte) of_bytes_[byte] = id_of(spellings[byte]);

  std::istringstream lines(read_lines(folder + "/merges.txt"));
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line);
    std::string left;
    std::string right;
    if (!(words >> left) || left == "#version:") continue;
    if (std::string more; !(words >> right) || words >> more) {
      throw Error(fmt::format("line {} of '{}/merges.txt' is not two tokens with a space between",
                              number, folder));
    }
    if (!ids.contains(left) || !ids.contains(right) || !ids.contains(left + right)) {
      throw Error(fmt::format(
          "line {} of '{}/merges.txt' is '{}', which is no merge of the tokens in vocab.json",
          number, folder, line));
    }
    merges_.try_emplace({id_of(left), id_of(right)}, Merge{number, id_of(left + right)});
  }
  if (std::ssize(merges_) + 257 < size()) {
    throw Error(
        fmt::format("'{}/merges.txt' has {} merges, too few for {} tokens; it may be cut off",
                    folder, merges_.size(), size()));
  }
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> ids;
  while (true) {
    const size_t end = text.find(kEndOfText);
    for (const std::string_view word : words_of(text.substr(0, end))) encode_word(word, ids);
    if (end == std::string_view::npos) return ids;
    ids.push_back(end_of_text_);
    text.remove_prefix(end + kEndOfText.size());
  }
}

// Joins the neighbours whose merge is listed first, until none is listed.
void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& ids) const {
  struct Piece {
    int64_t id, before, after;
  };
  constexpr int64_t kGone = -1;
  const int64_t end = std::ssize(word);
  std::vector<Piece> pieces;
  pieces.reserve(word.size());
  for (int64_t i = 0; i < end; ++i)
    pieces.push_back({of_bytes_[static_cast<uint8_t>(word[i])], i - 1, i + 1});
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || pieces[i].after == end) return nullptr;
    const auto found = merges_.find({pieces[i].id, pieces[pieces[i].after].id});
    return found == merges_.end() ? nullptr : &found->second;
  };
  using RankAndPlace = std::pair<int64_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> waiting;
  const auto consider = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) waiting.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < end; ++i) consider(i);
  while (!waiting.empty()) {
    const auto [rank, i] = waiting.top();
    waiting.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge took one of the two.
    Piece& second = pieces[pieces[i].after];
    pieces[i] = {merge->result, pieces[i].before, second.after};
    second.id = kGone;
    if (second.after != end) pieces[second.after].before = i;
    consider(pieces[i].before);
    consider(i);
  }
  for (int64_t i = 0; i < end; i = pieces[i].after) ids.push_back(pieces[i].id);
}

std::string_view Tokenizer::decode(int64_t id) const {
  return id >= 0 && id < size() ? tokens_[id] : std::string_view();
}
