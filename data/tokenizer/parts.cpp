#include <reel/data/tokenizer/parts.h>

#include <algorithm>
#include <filesystem>

#include <reel/data/tokenizer/setting.h>
#include <reel/io/internal/input_file.h>
#include <reel/io/text.h>

namespace reel::detail {
namespace {

constexpr uint64_t kMostTokenizerBytes = 128 << 20;
constexpr int kDeepestTokenizerJson = 32;
constexpr size_t kLongestAddedToken = 1024;
constexpr size_t kLongestSplitPattern = 4096;
constexpr size_t kMostTokenizerSteps = 32;

// Contractions; runs of letters, of digits or of other marks, each with one space before; spaces.
constexpr std::string_view kByteLevelPattern =
    R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";

// The parser has no limit of its own, and would spend much memory on a file of opening brackets.
bool nests_too_deep_for_a_tokenizer(std::string_view json) {
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < json.size() && depth <= kDeepestTokenizerJson; ++i) {
    const char letter = json[i];
    if (letter == '\\') ++i;
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
  }
  return depth > kDeepestTokenizerJson;
}

[[noreturn]] void refuse_large_tokenizer(const std::string& source) {
  fail("Tokenizer: {} is larger than the limit of {} MiB", source, kMostTokenizerBytes >> 20);
}

nlohmann::json parse_tokenizer_json(std::string_view text, const std::string& source) {
  if (text.size() > kMostTokenizerBytes) refuse_large_tokenizer(source);
  if (text.empty()) fail("Tokenizer: {} is empty", source);
  if (text.starts_with('<')) fail("Tokenizer: {} looks like a web page, not JSON", source);
  if (nests_too_deep_for_a_tokenizer(text))
    fail("Tokenizer: {} nests deeper than the limit of {} levels", source, kDeepestTokenizerJson);
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    fail("Tokenizer: {} is not JSON, or is cut off: {}", source, utf8_excerpt(error.what(), 240));
  }
  if (const auto model = json.find("model"); model == json.end() || !model->is_object())
    fail("Tokenizer: {} has no object \"model\", so it is no tokenizer.json", source);
  return json;
}

// A stage is nothing, one step, or a Sequence that lists more under this key.
void add_tokenizer_steps(const TokenizerSetting& stage, const std::string& key,
                         std::vector<TokenizerSetting>& steps) {
  if (!stage.is_set()) return;
  if (stage["type"].text() != "Sequence") return steps.push_back(stage);
  const TokenizerSetting list = stage[key];
  for (size_t i = 0; i < list.length(); ++i) {
    add_tokenizer_steps(list.item(i), key, steps);
    if (steps.size() > kMostTokenizerSteps)
      list.refuse(fmt::format("the limit is {} steps", kMostTokenizerSteps));
  }
}

std::vector<TokenizerSetting> tokenizer_steps(const TokenizerSetting& stage,
                                              const std::string& key) {
  std::vector<TokenizerSetting> steps;
  add_tokenizer_steps(stage, key, steps);
  return steps;
}

void read_normalizer(const TokenizerSetting& stage, TokenizerParts& parts) {
  for (const TokenizerSetting& step : tokenizer_steps(stage, "normalizers")) {
    if (step["type"].text() != "NFC")
      step["type"].refuse("Reel reads byte-level BPE, with the normalizer NFC or none");
    parts.is_nfc = true;
  }
}

TokenizerParts::Split read_split_step(const TokenizerSetting& step) {
  const bool keeps_gaps = step["behavior"].text() == "Isolated";
  if (!keeps_gaps && !(step["behavior"].text() == "Removed" && step["invert"].flag()))
    step["behavior"].refuse("Reel takes only Isolated, or Removed with invert");
  if (!step["pattern"]["Regex"].is_set()) step["pattern"].refuse("Reel takes only a Regex");
  const TokenizerSetting regex = step["pattern"]["Regex"];
  if (regex.text().size() > kLongestSplitPattern)
    regex.refuse(fmt::format("the limit is {} bytes", kLongestSplitPattern));
  try {
    return {SplitPattern(regex.text()), keeps_gaps};
  } catch (const Error& error) {
    regex.refuse(error.what());
  }
}

void read_pre_tokenizer(const TokenizerSetting& stage, TokenizerParts& parts) {
  bool is_byte_level = false;
  for (const TokenizerSetting& step : tokenizer_steps(stage, "pretokenizers")) {
    const std::string& type = step["type"].text();
    if (is_byte_level) step["type"].refuse("Reel takes no step after ByteLevel");
    if (type == "Split") {
      parts.splits.push_back(read_split_step(step));
    } else if (type == "Digits") {
      parts.splits.push_back(
          {SplitPattern(step["individual_digits"].flag() ? "\\p{N}" : "\\p{N}+")});
    } else if (type == "ByteLevel") {
      step["add_prefix_space"].require_off(false);
      if (step["use_regex"].flag(true)) parts.splits.push_back({SplitPattern(kByteLevelPattern)});
      is_byte_level = true;
    } else {
      step["type"].refuse("Reel reads byte-level BPE, with the steps Split, Digits and ByteLevel");
    }
  }
  if (!is_byte_level) stage.refuse("Reel reads byte-level BPE, whose last step there is ByteLevel");
}

// The ids by the file's own spellings, which it keeps alive.
using SpelledIds = std::unordered_map<std::string_view, int32_t>;

SpelledIds read_bpe_vocabulary(const TokenizerSetting& vocabulary, TokenizerParts& parts) {
  if (!vocabulary.json().is_object()) vocabulary.refuse("in BPE it maps tokens to ids");
  const size_t size = vocabulary.json().size();
  parts.tokens.resize(size);
  std::vector<bool> is_taken(size);
  SpelledIds ids(size);
  for (const auto& [spelling, value] :
       vocabulary.json().get_ref<const nlohmann::json::object_t&>()) {
    const auto id = value.is_number_unsigned() ? value.get<uint64_t>() : size;
    if (id >= size || is_taken[id]) {
      vocabulary[spelling].refuse(
          fmt::format("each token must have its own whole number below {}", size));
    }
    is_taken[id] = true;
    ids[spelling] = static_cast<int32_t>(id);
    const std::optional<std::string> bytes = bytes_spelled_by(spelling);
    if (bytes) parts.pairs.add_token(*bytes, static_cast<int32_t>(id));
    parts.tokens[id].bytes = bytes.value_or(spelling);
  }
  return ids;
}

void read_bpe_merges(const TokenizerSetting& merges, const SpelledIds& ids, BytePairs& pairs) {
  std::string joined;
  for (size_t i = 0; i < merges.length(); ++i) {
    const nlohmann::json& merge = merges.json()[i];
    size_t cut = std::string::npos;
    if (merge.is_string()) {
      joined = merge.get_ref<const std::string&>();
      cut = joined.find(' ');
      if (cut != std::string::npos) joined.erase(cut, 1);
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() &&
               merge[1].is_string()) {
      joined = merge[0].get_ref<const std::string&>();
      cut = joined.size();
      joined += merge[1].get_ref<const std::string&>();
    }
    if (cut == std::string::npos) merges.item(i).refuse("a merge must be two tokens");
    const auto id_of = [&](std::string_view spelling) {
      const auto found = ids.find(spelling);
      if (found == ids.end())
        merges.item(i).refuse(fmt::format("model.vocab has no \"{}\"", utf8_excerpt(spelling)));
      return found->second;
    };
    const int32_t left = id_of(std::string_view(joined).substr(0, cut));
    const int32_t right = id_of(std::string_view(joined).substr(cut));
    pairs.add_merge(left, right, id_of(joined));
  }
}

SpelledIds read_bpe_model(const TokenizerSetting& model, TokenizerParts& parts) {
  model["dropout"].require_off(0);
  model["continuing_subword_prefix"].require_off("");
  model["end_of_word_suffix"].require_off("");
  SpelledIds ids = read_bpe_vocabulary(model["vocab"], parts);
  read_bpe_merges(model["merges"], ids, parts.pairs);
  if (model["ignore_merges"].flag()) parts.pairs.prefer_whole_words();
  if (!parts.pairs.has_every_byte()) {  // Only then do these two matter.
    model["unk_token"].require_off();
    model["byte_fallback"].require_off(false);
  }
  return ids;
}

void read_added_tokens(const TokenizerSetting& list, const SpelledIds& vocabulary,
                       TokenizerParts& parts) {
  std::vector<AddedTokens::Token> as_written;
  std::vector<AddedTokens::Token> once_normalized;
  for (size_t i = 0; list.is_set() && i < list.length(); ++i) {
    const TokenizerSetting added = list.item(i);
    for (const char* option : {"single_word", "lstrip", "rstrip"}) added[option].require_off(false);
    const std::string& text = added["content"].text();
    if (text.empty() || text.size() > kLongestAddedToken)
      added["content"].refuse(fmt::format("it must have 1 to {} bytes", kLongestAddedToken));

    // `tokenizers` numbers them so, whatever the file says.
    const auto known = vocabulary.find(text);
    const bool is_new = known == vocabulary.end();
    const int32_t id = is_new ? static_cast<int32_t>(parts.tokens.size()) : known->second;
    if (!parts.added_ids.emplace(text, id).second) added["content"].refuse("it is listed twice");
    if (added["id"].json() != id) {
      added["id"].refuse(
          fmt::format("it must be {}, {}", id, is_new ? "the next free id" : "as in model.vocab"));
    }
    const bool is_special = added["special"].flag();
    const bool is_normalized = added["normalized"].flag(!is_special);
    const std::string sought = is_normalized && parts.is_nfc ? to_nfc(text) : text;
    if (is_new) parts.tokens.emplace_back();
    if (is_new || is_special) parts.tokens[id] = {sought, is_special};
    (is_normalized ? once_normalized : as_written).push_back({sought, id});
  }
  parts.added_as_written = AddedTokens(std::move(as_written));
  parts.added_once_normalized = AddedTokens(std::move(once_normalized));
}

void read_token_template(const TokenizerSetting& step, TokenizerParts& parts) {
  constexpr size_t kMostIds = 1024;
  const TokenizerSetting pieces = step["single"];
  int texts = 0;
  for (size_t i = 0; i < pieces.length(); ++i) {
    const TokenizerSetting piece = pieces.item(i);
    if (piece["Sequence"].is_set()) {
      if (piece["Sequence"]["id"].text() != "A") piece.refuse("a single text is called A");
      ++texts;
      continue;
    }
    const TokenizerSetting ids = step["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"];
    std::vector<int64_t>& side = texts == 0 ? parts.ids_before : parts.ids_after;
    if (side.size() + ids.length() > kMostIds)
      pieces.refuse(fmt::format("the limit is {} ids on each side of the text", kMostIds));
    for (size_t k = 0; k < ids.length(); ++k)
      side.push_back(ids.item(k).id_below(parts.tokens.size()));
  }
  if (texts != 1) pieces.refuse("it must have the text once");
}

void read_post_processor(const TokenizerSetting& stage, TokenizerParts& parts) {
  bool has_template = false;
  for (const TokenizerSetting& step : tokenizer_steps(stage, "processors")) {
    if (step["type"].text() == "ByteLevel") continue;  // It changes only offsets.
    if (step["type"].text() != "TemplateProcessing" || has_template)
      step["type"].refuse("Reel takes only ByteLevel and one TemplateProcessing");
    read_token_template(step, parts);
    has_template = true;
  }
}

}  // namespace

TokenizerParts parse_tokenizer_parts(std::string_view text, const std::string& source) {
  const nlohmann::json json = parse_tokenizer_json(text, source);
  const TokenizerSetting root(source, json);
  const TokenizerSetting kind = root["model"]["type"];  // Early files have none.
  if (kind.is_set() && kind.text() != "BPE") kind.refuse("Reel reads only byte-level BPE");

  TokenizerParts parts;
  read_normalizer(root["normalizer"], parts);
  read_pre_tokenizer(root["pre_tokenizer"], parts);
  for (const TokenizerSetting& step : tokenizer_steps(root["decoder"], "decoders"))
    if (step["type"].text() != "ByteLevel") step["type"].refuse("Reel takes only ByteLevel");
  root["truncation"].require_off();
  root["padding"].require_off();
  read_added_tokens(root["added_tokens"], read_bpe_model(root["model"], parts), parts);
  read_post_processor(root["post_processor"], parts);
  return parts;
}

TokenizerParts read_tokenizer_parts(const std::string& path) {
  std::error_code unknown;  // Opening the file will say what is wrong.
  std::string file = path;
  if (std::filesystem::is_directory(path, unknown)) {
    file = std::filesystem::path(path) / "tokenizer.json";
    if (!std::filesystem::exists(file, unknown) && !unknown) {
      fail(
          "Tokenizer: the folder '{}' has no tokenizer.json; download it with the model, or write "
          "it with the tokenizer's save_pretrained in transformers",
          path);
    }
  }
  const std::string source = fmt::format("'{}'", file);
  if (!InputFile("Tokenizer", file).shortfall(kMostTokenizerBytes + 1))
    refuse_large_tokenizer(source);
  return parse_tokenizer_parts(io::read_text(file), source);
}

}  // namespace reel::detail
