#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <reel/data/tokenizer/added_tokens.h>
#include <reel/data/tokenizer/byte_pairs.h>
#include <reel/data/tokenizer/split_pattern.h>

namespace reel::detail {

/// What a tokenizer.json defines.
struct TokenizerParts {
  struct Token {
    std::string bytes;
    bool is_special = false;
  };
  struct Split {
    SplitPattern pattern;
    bool keeps_gaps = true;  ///< Whether what lies between two matches is a word too.
  };

  std::vector<Token> tokens;  ///< By id.
  ByTokenText<int32_t> added_ids;

  // The steps of encoding, in their order.
  AddedTokens added_as_written;
  bool is_nfc = false;
  AddedTokens added_once_normalized;
  std::vector<Split> splits;  ///< Each cuts the words of the one before.
  BytePairs pairs;
  std::vector<int64_t> ids_before, ids_after;
};

/// Messages call the text `source`.
TokenizerParts parse_tokenizer_parts(std::string_view text, const std::string& source);
/// From a tokenizer.json or its folder.
TokenizerParts read_tokenizer_parts(const std::string& path);

}  // namespace reel::detail
