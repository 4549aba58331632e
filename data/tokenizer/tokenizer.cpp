#include <reel/data/tokenizer.h>

#include <algorithm>

#include <reel/base/internal/fail.h>
#include <reel/data/tokenizer/parts.h>
#include <reel/data/tokenizer/unicode.h>

namespace reel::data {
namespace {

using detail::BytePairs;
using detail::TokenizerParts;

void require_utf8_to_encode(std::string_view text) {
  const size_t place = detail::utf8_prefix_size(text);
  if (place == text.size()) return;
  size_t start = place - std::min<size_t>(place, 30);
  while (start < place && (text[start] & 0xC0) == 0x80) ++start;  // To a character's first byte.
  detail::fail(
      "Tokenizer::encode: the text is not UTF-8 after \"{}\", where line {} has the byte 0x{:02X} "
      "(offset {}); save it as UTF-8",
      text.substr(start, place - start), 1 + std::count(text.begin(), text.begin() + place, '\n'),
      static_cast<uint8_t>(text[place]), place);
}

// Takes one text through the steps, and appends its ids.
class TextEncoder {
 public:
  TextEncoder(const TokenizerParts& parts, const EncodeOptions& options, size_t text_size,
              std::vector<int64_t>& ids)
      : parts_(parts), options_(options), ids_(ids), search_(text_size), words_(parts.pairs) {}

  void append(std::string_view text) {
    split_at(parts_.added_as_written, text, [&](std::string_view written) {
      const std::string normalized = parts_.is_nfc ? detail::to_nfc(written) : "";
      split_at(parts_.added_once_normalized, parts_.is_nfc ? normalized : written,
               [&](std::string_view plain) { append_words(plain, 0); });
    });
  }

 private:
  // Appends the added tokens, and hands on the text between them.
  template <class Append>
  void split_at(const detail::AddedTokens& added, std::string_view text, const Append& between) {
    size_t done = 0;
    for (auto found = added.find(text, 0); found.token != nullptr;) {
      const size_t end = found.place + found.token->text.size();
      if (!options_.split_special_tokens || !parts_.tokens[found.token->id].is_special) {
        between(text.substr(done, found.place - done));
        ids_.push_back(found.token->id);
        done = end;
      }
      found = added.find(text, end);
    }
    between(text.substr(done));
  }

  void append_words(std::string_view text, size_t step) {
    if (text.empty()) return;
    if (step == parts_.splits.size()) return words_.append(text, ids_);
    const TokenizerParts::Split& split = parts_.splits[step];
    while (!text.empty()) {
      const std::string_view match = search_.first_match(split.pattern, text);
      const size_t gap = match.data() - text.data();
      if (split.keeps_gaps) append_words(text.substr(0, gap), step + 1);
      append_words(match, step + 1);
      text.remove_prefix(gap + match.size());
    }
  }

  const TokenizerParts& parts_;
  EncodeOptions options_;
  std::vector<int64_t>& ids_;
  detail::SplitPattern::Search search_;
  BytePairs::Encoder words_;
};

int32_t id_of_token_text(const TokenizerParts& parts, std::string_view token) {
  const auto added = parts.added_ids.find(token);
  return added == parts.added_ids.end() ? parts.pairs.id_of(token) : added->second;
}

}  // namespace

Tokenizer::Tokenizer(const std::string& tokenizer_json)
    : Tokenizer(detail::read_tokenizer_parts(tokenizer_json)) {}

Tokenizer::Tokenizer(TokenizerParts&& parts)
    : parts_(std::make_shared<TokenizerParts>(std::move(parts))) {}

Tokenizer Tokenizer::from_json(std::string_view json) {
  return Tokenizer(detail::parse_tokenizer_parts(json, "the JSON text"));
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  require_utf8_to_encode(text);
  std::vector<int64_t> ids;
  if (options.add_special_tokens) ids = parts_->ids_before;
  TextEncoder(*parts_, options, text.size(), ids).append(text);
  if (options.add_special_tokens)
    ids.insert(ids.end(), parts_->ids_after.begin(), parts_->ids_after.end());
  return ids;
}

std::string Tokenizer::decode(const std::vector<int64_t>& ids, const DecodeOptions& options) const {
  std::string text;
  for (const int64_t id : ids) {
    if (id < 0 || id >= size())
      detail::fail("Tokenizer::decode: no token has the id {}; they go from 0 to {}", id,
                   size() - 1);
    const TokenizerParts::Token& token = parts_->tokens[id];
    if (!token.is_special || !options.skip_special_tokens) text += token.bytes;
  }
  return text;
}

bool Tokenizer::contains(std::string_view token) const {
  return id_of_token_text(*parts_, token) != BytePairs::kNoToken;
}

int64_t Tokenizer::id_of(std::string_view token) const {
  if (!contains(token))
    detail::fail("Tokenizer::id_of: \"{}\" is not one token", detail::utf8_excerpt(token));
  return id_of_token_text(*parts_, token);
}

int64_t Tokenizer::size() const { return std::ssize(parts_->tokens); }

}  // namespace reel::data
