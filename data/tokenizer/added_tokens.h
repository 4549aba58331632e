#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::detail {

/// Tokens that are found in a text before it is cut into words.
class AddedTokens {
 public:
  struct Token {
    std::string text;  ///< Not empty.
    int32_t id;
  };
  struct Found {
    size_t place;
    const Token* token;  ///< Null if there is none.
  };

  AddedTokens() = default;
  explicit AddedTokens(std::vector<Token> tokens);

  /// The first from that place on, and of several there the longest.
  Found find(std::string_view text, size_t from) const;

 private:
  const Token* longest_at_start(std::string_view text) const;

  std::vector<Token> sorted_;
  std::bitset<256> first_bytes_;
};

}  // namespace reel::detail
