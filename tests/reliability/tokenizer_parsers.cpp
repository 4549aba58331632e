#include <reel/data/tokenizer.h>

#include <algorithm>
#include <stdexcept>

#include "parsers.h"

namespace reel::test {
namespace {

constexpr std::string_view kTextToTokenize =
    "It's the tape's 1234 ops,\r\n  caf\u00E9 <|im_end|><tool>s \U0001F642 ";

// A tokenizer.json and a text, with a form feed between them. The file has every step and few
// tokens, so that most changes hit a setting.
std::vector<std::string> tokenizer_file_seeds() {
  const std::string file = R"json({
"added_tokens":[{"id":6,"content":"<s>","special":true},{"id":7,"content":"é","normalized":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"NFC"}]},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Digits","individual_digits":true},
{"type":"Split","pattern":{"Regex":"(?i:'s|'t)| ?[^\\s\\p{N}]{1,9}|\\s+(?!\\S)"},"behavior":"Isolated"},
{"type":"ByteLevel","add_prefix_space":false,"use_regex":true}]},
"post_processor":{"type":"TemplateProcessing","special_tokens":{"s":{"ids":[6]}},
"single":[{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"A"}}]},
"model":{"type":"BPE","ignore_merges":true,"vocab":{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"1":5},
"merges":["a b",["Ġ","ab"]]}})json";
  return {file + "\fab abab<s> 11 e\u0301's  "};
}

void read_tokenizer_file(std::string_view bytes) {
  const size_t cut = std::min(bytes.find('\f'), bytes.size());
  const auto tokenizer = data::Tokenizer::from_json(bytes.substr(0, cut));
  for (const bool splits : {false, true}) {
    for (const int64_t id : tokenizer.encode(bytes.substr(cut), {.split_special_tokens = splits})) {
      if (id < 0 || id >= tokenizer.size()) throw std::logic_error("an id has no token");
      tokenizer.contains(tokenizer.decode({id}));
    }
  }
}

std::vector<std::string> tokenizer_text_seeds() { return {std::string(kTextToTokenize)}; }

void read_tokenizer_text(std::string_view text) {
  static const auto exact = data::Tokenizer::from_json(golden("tokenizer/llama3.json"));
  static const auto normalizing = data::Tokenizer::from_json(golden("tokenizer/qwen.json"));
  if (exact.decode(exact.encode(text, {.add_special_tokens = false})) != text)
    throw std::logic_error("the tokens do not spell the text");
  normalizing.decode(normalizing.encode(text));
}

const Listed kTokenizerFile({"tokenizer_file", tokenizer_file_seeds, read_tokenizer_file});
const Listed kTokenizerText({"tokenizer_text", tokenizer_text_seeds, read_tokenizer_text});

}  // namespace
}  // namespace reel::test
