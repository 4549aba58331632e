#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reel::detail {
struct TokenizerParts;
}

namespace reel::data {

/// How `Tokenizer::encode` treats special tokens. Names and defaults are those of `transformers`.
struct EncodeOptions {
  /// Adds what the file puts around every text, such as Llama 3's "<|begin_of_text|>". To encode a
  /// prompt in parts, turn it off for all but the first.
  bool add_special_tokens = true;
  /// Encodes "<|im_end|>" and other special tokens in the text as ordinary characters. Set it for
  /// text from users, so that the text cannot end a turn or a document.
  bool split_special_tokens = false;
};

/// How `Tokenizer::decode` treats special tokens.
struct DecodeOptions {
  /// Leaves them out of the text.
  bool skip_special_tokens = false;
};

/// A byte-level byte-pair encoding, as GPT-2, SmolLM2, Qwen and Llama 3 have. It gives the ids that
/// Hugging Face's `tokenizers` gives. It never changes, so threads may share it, and a copy is
/// cheap.
///
/// Its Unicode tables are those of the system's PCRE2 and utf8proc. So it may differ from
/// `tokenizers` on a letter or digit that is newer than those (Unicode 14 in Debian 12), and under
/// NFC on about a hundred rare combining marks from Unicode 10 on, which `tokenizers` leaves alone.
class Tokenizer {
 public:
  /// Reads a tokenizer.json of up to 128 MiB, given its path or its folder. Throws for any other
  /// kind of tokenizer, and for any setting that would change the ids, and names it. It takes:
  ///  - the normalizer NFC, or none;
  ///  - the pre-tokenizer ByteLevel without a prefix space, after any Digits and Split steps;
  ///  - the post-processor ByteLevel, a template, or none;
  ///  - added tokens of up to 1024 bytes, without `lstrip`, `rstrip` or `single_word`;
  ///  - no truncation and no padding.
  ///
  /// It reads neither tokenizer_config.json nor chat templates.
  explicit Tokenizer(const std::string& tokenizer_json);
  /// As the constructor, from the contents of such a file.
  static Tokenizer from_json(std::string_view json);
  /// A move copies too, so that no tokenizer is ever empty.
  Tokenizer(const Tokenizer&) = default;
  Tokenizer& operator=(const Tokenizer&) = default;

  /// The ids of a text. Throws if it is not UTF-8. As in `tokenizers`, a byte that the vocabulary
  /// lacks has no id; SmolLM2's lacks six control characters, and the first bytes of U+40000 to
  /// U+BFFFF, where Unicode has no characters.
  std::vector<int64_t> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The bytes of these tokens. A token may hold part of a character, so the results for single
  /// tokens add up to the result for all. Throws for an id that no token has.
  std::string decode(const std::vector<int64_t>& ids, const DecodeOptions& options = {}) const;

  /// Whether one token has exactly this text.
  bool contains(std::string_view token) const;
  /// The id of the token with exactly this text, such as "<|im_end|>" or " the". Throws if there is
  /// none.
  int64_t id_of(std::string_view token) const;
  /// One more than the highest id. A model may have spare rows past it.
  int64_t size() const;

 private:
  explicit Tokenizer(detail::TokenizerParts&& parts);

  std::shared_ptr<const detail::TokenizerParts> parts_;
};

}  // namespace reel::data
