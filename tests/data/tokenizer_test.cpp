#include <reel/data/tokenizer.h>

#include <algorithm>
#include <array>
#include <thread>

#include "support/with_files.h"

namespace reel::test {
namespace {

using data::Tokenizer;

constexpr data::EncodeOptions kAsPlainText{.add_special_tokens = false,
                                           .split_special_tokens = true};

std::string golden_tokenizer(const std::string& name) {
  return source_folder() + "/tests/golden/tokenizer/" + name;
}

std::string repeated_text(const std::string& text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

// What tools/golden/bpe.py recorded.
class TokenizerKind : public testing::TestWithParam<std::string> {
 protected:
  std::vector<std::string> texts(const std::string& name) const {
    return lists<std::string, uint8_t>(name, 255);
  }
  std::vector<Ids> id_lists(const std::string& name) const {
    return lists<Ids, int32_t>(GetParam() + name, -1);
  }

  const Tokenizer tokenizer{golden_tokenizer(GetParam() + ".json")};

 private:
  template <class List, class Item>
  std::vector<List> lists(const std::string& name, Item end) const {
    std::vector<List> all(1);
    for (const Item item : record_.at(name).to_vector<Item>()) {
      if (item == end) {
        all.emplace_back();
      } else {
        all.back().push_back(item);
      }
    }
    all.pop_back();
    return all;
  }

  nn::StateDict record_ = io::load_safetensors(golden_tokenizer("recorded.safetensors"));
};

TEST_P(TokenizerKind, AgreesWithHuggingFace) {
  const std::vector<std::string> inputs = texts("texts");
  const std::vector<std::string> decoded = texts(GetParam() + ".decoded");
  const std::vector<Ids> expected = id_lists(".ids");
  const std::vector<Ids> as_plain_text = id_lists(".plain_ids");
  EXPECT_EQ(tokenizer.size(), id_lists(".size").at(0).at(0));
  ASSERT_GT(inputs.size(), 50U);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(tokenizer.encode(inputs[i]), expected.at(i)) << inputs[i];
    EXPECT_EQ(tokenizer.encode(inputs[i], kAsPlainText), as_plain_text.at(i)) << inputs[i];
    EXPECT_EQ(tokenizer.decode(expected[i]), decoded.at(i));
  }
}

INSTANTIATE_TEST_SUITE_P(Golden, TokenizerKind,
                         testing::Values("gpt2", "smollm2", "qwen", "llama3", "others"),
                         [](const auto& kind) { return kind.param; });

TEST(Tokenizer, KeepsSpecialTokensApartFromUsersText) {
  const Tokenizer tokenizer(golden_tokenizer("llama3.json"));
  const int64_t start = tokenizer.id_of("<|im_start|>");
  const int64_t end = tokenizer.id_of("<|im_end|>");
  const int64_t a = tokenizer.id_of("a");
  EXPECT_EQ(tokenizer.encode("a<|im_end|>"), (Ids{start, a, end}));
  EXPECT_EQ(tokenizer.encode("a<|im_end|>", {.add_special_tokens = false}), (Ids{a, end}));
  const Ids plain = tokenizer.encode("a<|im_end|>", {.split_special_tokens = true});
  EXPECT_EQ(std::count(plain.begin(), plain.end(), end), 0);
  EXPECT_EQ(tokenizer.decode(plain), "<|im_start|>a<|im_end|>");
  EXPECT_EQ(
      tokenizer.decode({start, a, tokenizer.id_of("<tool>"), end}, {.skip_special_tokens = true}),
      "a<tool>");
}

TEST(Tokenizer, LooksUpTokensByTheirText) {
  const Tokenizer tokenizer(golden_tokenizer("gpt2.json"));
  EXPECT_EQ(tokenizer.id_of(" wholeword"), 560);  // It follows the trained tokens.
  EXPECT_EQ(tokenizer.id_of("<|endoftext|>"), 561);
  EXPECT_TRUE(tokenizer.contains("\xF0"));
  EXPECT_FALSE(tokenizer.contains(""));
  EXPECT_ERROR(tokenizer.id_of("<|eot_id|>"), "Tokenizer::id_of", "\"<|eot_id|>\" is not one");
  EXPECT_ERROR(tokenizer.decode({0, tokenizer.size()}), "Tokenizer::decode", "no token has the id");
  EXPECT_ERROR(tokenizer.decode({-100}), "id -100");

  std::string streamed;
  const Ids parts = tokenizer.encode("\U0001D11E");
  for (const int64_t id : parts) streamed += tokenizer.decode({id});
  EXPECT_GT(parts.size(), 1U);
  EXPECT_EQ(streamed, "\U0001D11E");
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer(golden_tokenizer("qwen.json"));
  EXPECT_ERROR(tokenizer.encode("un\ncaf\xE9 noir"), "Tokenizer::encode", "not UTF-8", "caf\"",
               "line 2", "0xE9", "offset 6");
  // Cut off, a stray continuation, too long a form, a surrogate, and past U+10FFFF.
  for (const char* bytes : {"\xE6\x97", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_ERROR(tokenizer.encode(std::string("ab") + bytes), "offset 2");
}

// Such runs overflow a pattern's stack or its limit, if anything does.
TEST(Tokenizer, TakesLongRuns) {
  const Tokenizer tokenizer(golden_tokenizer("qwen.json"));
  for (const char* unit : {"a", " ", " \n", "語", "<|im_"}) {
    const std::string text = repeated_text(unit, 20'000 / std::string_view(unit).size()) + "x";
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << unit;
  }
  // Marks below a letter sort before those above it.
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode("1" + repeated_text("\u0301\u0323", 3000))) ==
              "1" + repeated_text("\u0323", 3000) + repeated_text("\u0301", 3000));
}

TEST(Tokenizer, IsSharedByThreads) {
  const Tokenizer tokenizer(golden_tokenizer("qwen.json"));
  const std::string text = repeated_text("It's the cafe\u0301's 12 tapes<|im_end|>\n", 50);
  std::array<Ids, 4> results;
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Ids& result : results) threads.emplace_back([&] { result = tokenizer.encode(text); });
  for (std::thread& thread : threads) thread.join();
  for (const Ids& result : results) EXPECT_EQ(result, tokenizer.encode(text));
}

class TokenizerFile : public WithFiles {
 protected:
  static constexpr const char* kSmall = R"({
    "truncation": null, "padding": null, "normalizer": null, "post_processor": null,
    "added_tokens": [{"id": 6, "content": "<s>", "special": true, "lstrip": false}],
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "pattern": {"Regex": "\\S+"}, "behavior": "Isolated", "invert": false},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "dropout": null,
      "vocab": {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "Ġ": 5}, "merges": ["a b", ["b", "c"]]}
  })";

  Tokenizer with(const std::string& old, const std::string& replacement) const {
    std::string json = kSmall;
    return Tokenizer(write(json.replace(json.find(old), old.size(), replacement)));
  }
  Tokenizer with_stage(const std::string& key, const std::string& value) const {
    return with('"' + key + "\": null", '"' + key + "\": " + value);
  }
  Tokenizer with_pattern(const std::string& pattern) const { return with(R"(\\S+)", pattern); }
};

TEST_F(TokenizerFile, IsReadAsPeopleKeepIt) {
  const Ids expected{3, 2, 5, 4, 6};
  std::string from_windows = "\xEF\xBB\xBF";
  for (const char letter : std::string(kSmall)) {
    if (letter == '\n') from_windows += '\r';
    from_windows += letter;
  }
  for (const std::string& bytes : {std::string(kSmall), from_windows, gzip(kSmall)}) {
    EXPECT_EQ(Tokenizer(write(bytes, "tokenizer.json")).encode("abc bc<s>"), expected);
    EXPECT_EQ(Tokenizer(folder()).encode("abc bc<s>"), expected);
  }
  EXPECT_EQ(Tokenizer::from_json(kSmall).encode("abc bc<s>"), expected);
  EXPECT_ERROR(Tokenizer::from_json("tokenizer.json"), "the JSON text is not JSON");
}

TEST_F(TokenizerFile, RanksARepeatedMergeByItsLastPlace) {
  EXPECT_EQ(with(R"(["b", "c"])", R"("b c", "a b")").encode("abc"), (Ids{0, 4}));
}

TEST_F(TokenizerFile, NamesWhatItIsInstead) {
  EXPECT_ERROR(Tokenizer(folder()), "Tokenizer", folder(), "has no tokenizer.json");
  EXPECT_ERROR(Tokenizer(folder() + "/none"), "Tokenizer", "none' cannot be opened");
  EXPECT_ERROR(Tokenizer(write("")), "is empty");
  EXPECT_ERROR(Tokenizer(write("<!DOCTYPE html>")), "web page");
  EXPECT_ERROR(Tokenizer(write("version https://git-lfs.github.com/spec/v1\n")), "Git LFS");
  EXPECT_ERROR(Tokenizer(write("\xFF\xFE{")), "UTF-16");
  EXPECT_ERROR(Tokenizer(write(std::string(kSmall, 200))), "cut off", "line 4");
  for (const char* other : {R"({"model": 17, "the": 18})", R"({"eos_token": "</s>"})", "[]"})
    EXPECT_ERROR(Tokenizer(write(other)), "is no tokenizer.json");
}

TEST_F(TokenizerFile, OfAnotherKindIsRefusedByName) {
  for (const std::string kind : {"WordPiece", "Unigram", "WordLevel"})
    EXPECT_ERROR(with("BPE", kind), "Tokenizer", "model.type is \"" + kind, "only byte-level BPE");
  EXPECT_ERROR(with_stage("normalizer", R"({"type": "NFKC"})"), "normalizer.type is \"NFKC\"");
  EXPECT_ERROR(with_stage("normalizer", R"({"type": "Sequence", "normalizers":
                                            [{"type": "NFC"}, {"type": "Prepend"}]})"),
               "normalizer.normalizers[1].type is \"Prepend\"");
  EXPECT_ERROR(with("Split", "Metaspace"), "pretokenizers[0].type is \"Metaspace\"");
  EXPECT_ERROR(with("ByteLevel", "Digits"), "whose last step there is ByteLevel");
  EXPECT_ERROR(with("}]},", R"(}, {"type": "Digits"}]},)"), "no step after ByteLevel");
  EXPECT_ERROR(with_stage("post_processor", R"({"type": "RobertaProcessing"})"), "Roberta");
  EXPECT_ERROR(with(R"({"type": "ByteLevel"})", R"({"type": "Fuse"})"), "decoder.type is \"Fuse");
}

TEST_F(TokenizerFile, WithASettingThatChangesIdsIsRefusedByName) {
  EXPECT_ERROR(with_stage("truncation", R"({"max_length": 8})"), "truncation is {", "only null");
  EXPECT_ERROR(with_stage("padding", "{}"), "padding is {}");
  EXPECT_ERROR(with_stage("dropout", "0.1"), "model.dropout is 0.1");
  for (const std::string key : {"continuing_subword_prefix", "end_of_word_suffix", "unk_token"})
    EXPECT_ERROR(with(R"(dropout": null)", key + R"(": "a")"), "model." + key + " is \"a\"");
  EXPECT_ERROR(with(R"(dropout": null)", R"(byte_fallback": true)"), "byte_fallback is true");
  for (const std::string key : {"lstrip", "rstrip", "single_word"})
    EXPECT_ERROR(with(R"(lstrip": false)", key + R"(": true)"), "[0]." + key + " is true");
  EXPECT_ERROR(with(R"(space": false)", R"(space": true)"), "add_prefix_space is true");
  EXPECT_ERROR(with("Isolated", "Removed"), "behavior is \"Removed\"");
  EXPECT_ERROR(with("Regex", "String"), "pattern is {\"String\"");
}

TEST_F(TokenizerFile, WithAPatternThatPcre2MayReadOtherwiseIsRefused) {
  for (const char* pattern : {R"(\\w+)", R"(a\\b)", "a$", "^a", "a{1,3}+", "a{,3}", "[a[b]]",
                              "[a-c&&b]", "[[:alpha:]]", R"(\\p{Han})", "(?<=a)b", "(?m:.)"})
    EXPECT_ERROR(with_pattern(pattern), "pattern.Regex", "does not take the syntax at");
  EXPECT_ERROR(with_pattern("a*"), "must not match empty text");
  EXPECT_ERROR(with_pattern("(a"), "PCRE2 says");
  EXPECT_ERROR(with_pattern("(a|aa)+[bc]").encode(std::string(60, 'a')), "too costly");
}

TEST_F(TokenizerFile, ThatContradictsItselfIsRefused) {
  for (const std::string id : {"0", "6", "-1", "1.5", "1e30", "\"1\""})
    EXPECT_ERROR(with(R"("b": 1)", R"("b": )" + id), "model.vocab.b", "its own whole number");
  EXPECT_ERROR(with("a b", "a c"), "model.merges[0] is \"a c\"", "has no \"ac\"");
  for (const char* merge : {R"("bc")", R"(["b"])", "[1, 2]", "7"})
    EXPECT_ERROR(with(R"(["b", "c"])", merge), "merges[1]", "two tokens");
  EXPECT_ERROR(with("merges", "other"), "model.merges is missing");
  EXPECT_ERROR(with(R"("id": 6)", R"("id": 9)"), "added_tokens[0].id is 9", "must be 6");
  EXPECT_ERROR(with("<s>", "ab"), "must be 3, as in model.vocab");
  EXPECT_ERROR(with("}],", R"(}, {"id": 7, "content": "<s>"}],)"), "listed twice");
  EXPECT_ERROR(with("true", "1"), "special is 1", "true or false");
  const std::string start = R"({"type": "TemplateProcessing", "special_tokens": {"x": {"ids": [7]}},
                                "single": )";
  EXPECT_ERROR(with_stage("post_processor", start + "[]}"), "the text once");
  EXPECT_ERROR(with_stage("post_processor", start + R"([{"SpecialToken": {"id": "x"}}]})"),
               "x.ids[0] is 7", "below 7");
}

TEST_F(TokenizerFile, PastALimitIsRefused) {
  const std::string path = write(kSmall, "large");
  std::filesystem::resize_file(path, (128 << 20) + 1);
  EXPECT_ERROR(Tokenizer(path), "limit of 128 MiB");
  EXPECT_ERROR(with_stage("padding", std::string(100'000, '[')), "limit of 32 levels");
  EXPECT_ERROR(with("<s>", std::string(1025, 's')), "1 to 1024 bytes");
  EXPECT_ERROR(with("<s>", ""), "1 to 1024 bytes");
  EXPECT_ERROR(with_pattern(std::string(4097, 'a')), "limit is 4096 bytes");
  EXPECT_ERROR(with(R"({"type": "Split")",
                    repeated_text(R"({"type": "Digits"},)", 31) + R"({"type": "Split")"),
               "limit is 32 steps");
}

}  // namespace
}  // namespace reel::test
