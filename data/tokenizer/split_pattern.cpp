#include <reel/data/tokenizer/split_pattern.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include <reel/base/internal/fail.h>
#include <reel/data/tokenizer/unicode.h>

namespace reel::detail {
namespace {

// One piece of the syntax that means the same to both libraries, as a pattern. It has no anchors
// and no looking behind, so a search may as well start at the start of its text.
constexpr std::string_view kSharedEscape =
    R"(\\[sSrntf]|\\[pP]\{[CLMNPSZ][a-z]?\}|\\[\x20-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E])";
constexpr std::string_view kSharedInClass = R"((?!&&)[^\\\[])";
constexpr std::string_view kSharedOutsideClass =
    R"(\[\^?+(?!\])|\(\?[:=!]|\(\?i:[a-z'|]+\)|\((?![?*])|\{\d+(?:,\d*)?\}(?![?+])|[^\\\[({^$])";

std::string pcre2_reason(int status) {
  std::array<PCRE2_UCHAR, 256> words{};
  pcre2_get_error_message(status, words.data(), words.size());
  return reinterpret_cast<const char*>(words.data());
}

std::shared_ptr<pcre2_code> compiled_pattern(std::string_view pattern, uint32_t options) {
  int status = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | options, &status, &offset, nullptr);
  if (code == nullptr) fail("PCRE2 says: {}", pcre2_reason(status));
  return {code, pcre2_code_free};
}

std::shared_ptr<pcre2_match_data> new_match_data() {
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  if (match == nullptr) throw std::bad_alloc();
  return {match, pcre2_match_data_free};
}

// PCRE2's \s has U+180E too, which is no longer a space. So it becomes Unicode's own property.
std::string in_pcre2_syntax(std::string_view pattern) {
  const auto piece_of = [](std::string_view others) {
    return compiled_pattern(fmt::format("{}|{}", kSharedEscape, others), PCRE2_ANCHORED);
  };
  const auto in_class = piece_of(kSharedInClass);
  const auto outside_class = piece_of(kSharedOutsideClass);
  const auto match = new_match_data();
  std::string result;
  for (bool is_in_class = false; !pattern.empty();) {
    if (pcre2_match((is_in_class ? in_class : outside_class).get(),
                    reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), 0,
                    PCRE2_NO_UTF_CHECK, match.get(), nullptr) < 0) {
      fail("Reel does not take the syntax at '{}'", utf8_excerpt(pattern, 12));
    }
    const std::string_view piece = pattern.substr(0, pcre2_get_ovector_pointer(match.get())[1]);
    pattern.remove_prefix(piece.size());
    is_in_class = is_in_class ? piece != "]" : piece[0] == '[';
    if (piece == R"(\s)" || piece == R"(\S)") {
      result += piece == R"(\s)" ? R"(\p{White_Space})" : R"(\P{White_Space})";
    } else {
      result += piece;
    }
  }
  return result;
}

}  // namespace

SplitPattern::SplitPattern(std::string_view pattern)
    : code_(compiled_pattern("(*LF)" + in_pcre2_syntax(pattern), PCRE2_NO_AUTO_CAPTURE)) {
  uint32_t may_be_empty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &may_be_empty);
  if (may_be_empty != 0) fail("it must not match empty text");
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // If this fails, PCRE2 interprets it.
}

SplitPattern::Search::Search(size_t text_size)
    : match_(new_match_data()),
      limits_(pcre2_match_context_create(nullptr), pcre2_match_context_free) {
  if (!limits_) throw std::bad_alloc();
  // A sound pattern passes a few times over one word, which may be the whole text.
  pcre2_set_match_limit(limits_.get(), std::min<uint64_t>(10'000 + 16 * text_size, UINT32_MAX));
}

std::string_view SplitPattern::Search::first_match(const SplitPattern& pattern,
                                                   std::string_view text) {
  const int status = pcre2_match(pattern.code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), 0, PCRE2_NO_UTF_CHECK, match_.get(), limits_.get());
  if (status == PCRE2_ERROR_NOMATCH) return text.substr(text.size());
  if (status < 0) {
    fail("Tokenizer::encode: the file's pattern is too costly for the text at \"{}\" ({})",
         utf8_excerpt(text, 30), pcre2_reason(status));
  }
  const size_t* ends = pcre2_get_ovector_pointer(match_.get());
  return text.substr(ends[0], ends[1] - ends[0]);
}

}  // namespace reel::detail
