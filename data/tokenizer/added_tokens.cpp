#include <reel/data/tokenizer/added_tokens.h>

#include <algorithm>
#include <tuple>

namespace reel::detail {

AddedTokens::AddedTokens(std::vector<Token> tokens) : sorted_(std::move(tokens)) {
  std::sort(sorted_.begin(), sorted_.end(), [](const Token& a, const Token& b) {
    return std::tie(a.text, a.id) < std::tie(b.text, b.id);
  });
  for (const Token& token : sorted_) first_bytes_.set(static_cast<uint8_t>(token.text[0]));
}

AddedTokens::Found AddedTokens::find(std::string_view text, size_t from) const {
  for (size_t place = from; place < text.size() && !sorted_.empty(); ++place) {
    if (!first_bytes_[static_cast<uint8_t>(text[place])]) continue;
    if (const Token* token = longest_at_start(text.substr(place))) return {place, token};
  }
  return {text.size(), nullptr};
}

// Each byte narrows the range of tokens that start as the text does. One that ends there is first.
const AddedTokens::Token* AddedTokens::longest_at_start(std::string_view text) const {
  const Token* longest = nullptr;
  auto begin = sorted_.begin();
  auto end = sorted_.end();
  for (size_t i = 0; i < text.size() && begin != end; ++i) {
    const int byte = static_cast<uint8_t>(text[i]);
    const auto byte_of = [i](const Token& token) {
      return i < token.text.size() ? static_cast<uint8_t>(token.text[i]) : -1;
    };
    begin = std::partition_point(begin, end, [&](const Token& t) { return byte_of(t) < byte; });
    end = std::partition_point(begin, end, [&](const Token& t) { return byte_of(t) == byte; });
    if (begin != end && begin->text.size() == i + 1) longest = &*begin;
  }
  return longest;
}

}  // namespace reel::detail
