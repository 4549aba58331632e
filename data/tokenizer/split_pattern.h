#pragma once

#include <memory>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace reel::detail {

/// A regular expression that cuts text into words.
class SplitPattern {
 public:
  /// Files have patterns for Oniguruma, and PCRE2 runs them. So for syntax that the two may read
  /// differently, this throws an Error that holds only the reason.
  explicit SplitPattern(std::string_view pattern);

  /// What one thread needs to search a text of this size, or its parts.
  class Search {
   public:
    explicit Search(size_t text_size);

    /// The first match in UTF-8 text, or else the empty view at its end. No match is empty.
    std::string_view first_match(const SplitPattern& pattern, std::string_view text);

   private:
    std::shared_ptr<pcre2_real_match_data_8> match_;
    std::shared_ptr<pcre2_real_match_context_8> limits_;
  };

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace reel::detail
