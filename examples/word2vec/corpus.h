#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// A text as numbered words. A word is a run of letters and their marks, in lower case. Composed
/// and decomposed accents make different words, and scripts without spaces must be split first.
struct Corpus {
  /// Of UTF-8 text, without the words that occur fewer than `min_count` times.
  Corpus(std::string_view utf8, int64_t min_count);

  /// Whatever its case.
  std::optional<int64_t> id_of(std::string_view word) const;

  std::vector<std::string> words;  ///< By id, the most frequent first.
  std::vector<int64_t> counts;
  std::vector<int32_t> text;
  int64_t invalid_bytes = 0;  ///< They are not UTF-8, and were read as spaces.
};
