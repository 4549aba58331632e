#include <reel/data/internal/absent.h>
#include <reel/data/tokenizer.h>

namespace reel::data {
namespace {

[[noreturn]] void fail_without_tokenizer() {
  detail::fail_as_absent("Tokenizer", "libpcre2-dev and libutf8proc-dev");
}

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static, readability-named-parameter)
Tokenizer::Tokenizer(const std::string&) { fail_without_tokenizer(); }
Tokenizer Tokenizer::from_json(std::string_view) { fail_without_tokenizer(); }
std::vector<int64_t> Tokenizer::encode(std::string_view, const EncodeOptions&) const {
  fail_without_tokenizer();
}
std::string Tokenizer::decode(const std::vector<int64_t>&, const DecodeOptions&) const {
  fail_without_tokenizer();
}
bool Tokenizer::contains(std::string_view) const { fail_without_tokenizer(); }
int64_t Tokenizer::id_of(std::string_view) const { fail_without_tokenizer(); }
int64_t Tokenizer::size() const { fail_without_tokenizer(); }
// NOLINTEND(readability-convert-member-functions-to-static, readability-named-parameter)

}  // namespace reel::data
