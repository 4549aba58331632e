#include <reel/io/internal/safetensors_header.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_set>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/other_formats.h>

namespace reel::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

using Json = nlohmann::json;

constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.
constexpr const char* kMetadataKey = "__metadata__";

// Takes the JSON piece by piece, so that a wrong header is refused at its first fault, and memory
// follows what is kept. Depth 1 is among the tensors, 2 among one's fields, and 3 in their lists.
class HeaderParser final : public Json::json_sax_t {
 public:
  HeaderParser(const InputFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool key(std::string& key) override {
    if (depth_ == 1) {
      if (!names_.insert(key).second) fail(fmt::format("'{}' is there twice", shortened(key)));
      name_ = key;
      fields_ = 0;
    }
    if (depth_ == 2) field_ = key;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (depth_ == 1 && !is_metadata()) header_.entries.push_back({name_});
    if (depth_ > 1) unknown_value();
    return descend();
  }

  bool end_object() override {
    if (--depth_ == 1 && !is_metadata() && (fields_ != kAllFields || entry().offsets.size() != 2)) {
      fail(fmt::format("'{}' needs a dtype, a shape and two data_offsets", shortened(name_)));
    }
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == 2 && (field() == kShape || field() == kOffsets)) {
      note_field();
    } else {
      unknown_value();
    }
    return descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && is_metadata()) {
      header_.metadata[field_] = std::move(text);
    } else if (depth_ == 2 && field() == kDType) {
      note_field();
      entry().dtype = std::move(text);
    } else {
      unknown_value();
    }
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    const bool is_listed = depth_ == 3 && (field() == kShape || field() == kOffsets);
    if (!is_listed || number > INT64_MAX) return unknown_value();
    std::vector<int64_t>& list = field() == kShape ? entry().shape : entry().offsets;
    if (list.size() == kMaxRank) {
      file_.fail(
          fmt::format("has more than {} numbers in the {} of '{}'; a tensor has at most {} axes",
                      kMaxRank, field_, shortened(name_), kMaxRank));
    }
    list.push_back(static_cast<int64_t>(number));
    return true;
  }

  bool null() override { return (depth_ == 1 && is_metadata()) || unknown_value(); }
  bool boolean(bool /*value*/) override { return unknown_value(); }
  bool number_integer(int64_t /*negative*/) override { return unknown_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) override {
    return unknown_value();
  }
  bool binary(Json::binary_t& /*bytes*/) override { return unknown_value(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail(fmt::format("it is not valid JSON at its byte {}", position));
  }

 private:
  enum Field { kOther = 0, kDType = 1, kShape = 2, kOffsets = 4, kAllFields = 7 };
  static constexpr int kDeepest = 8;

  bool is_metadata() const { return name_ == kMetadataKey; }
  SafetensorsHeader::Entry& entry() { return header_.entries.back(); }

  Field field() const {
    if (is_metadata()) return kOther;
    if (field_ == "dtype") return kDType;
    if (field_ == "shape") return kShape;
    return field_ == "data_offsets" ? kOffsets : kOther;
  }

  void note_field() {
    if ((fields_ & field()) != 0)
      fail(fmt::format("'{}' has its {} twice", shortened(name_), field_));
    fields_ |= field();
  }

  // As the format's own reader does, it passes over the fields of a tensor that it does not know.
  bool unknown_value() const {
    if (depth_ == 0) fail("it is not a JSON object");
    if (depth_ == 1) fail(fmt::format("'{}' is not a JSON object", shortened(name_)));
    if (is_metadata()) fail(fmt::format("its metadata '{}' is not text", shortened(field_)));
    if (field() == kOther) return true;
    fail(fmt::format("the {} of '{}' must be {}", field_, shortened(name_),
                     field() == kDType ? "text" : "a list of whole numbers, none negative"));
  }

  bool descend() {
    if (++depth_ > kDeepest) fail(fmt::format("it nests more than {} deep", kDeepest));
    return true;
  }

  [[noreturn]] void fail(const std::string& problem) const {
    file_.fail("has a damaged header: " + problem);
  }

  const InputFile& file_;
  SafetensorsHeader& header_;
  std::unordered_set<std::string> names_;
  std::string name_, field_;
  int depth_ = 0, fields_ = 0;
};

uint64_t read_length(InputFile& file) {
  if (file.is_empty()) file.fail("is empty");
  std::array<char, 8> start{};
  if (file.read(start.data(), start.size()) != start.size()) {
    file.fail("is too short to be a safetensors file");
  }
  const auto length = std::bit_cast<uint64_t>(start);
  if (length > kLongestHeader) {
    file.fail(
        fmt::format("is not a safetensors file: it starts with {}, and not with the length of a "
                    "header of at most 100 MB{}",
                    length, guess_other_format(file)));
  }
  return length;
}

std::string read_json(InputFile& file, uint64_t length) {
  constexpr size_t kChunk = 1 << 20;
  std::string text;
  while (text.size() < length) {
    const size_t start = text.size();
    text.resize(std::min<uint64_t>(start + kChunk, length));
    const size_t got = file.read(text.data() + start, text.size() - start);
    const bool has_zero = text.find('\0', start) != std::string::npos;
    // Some other formats start with what passes for a length.
    if (got > 0 && has_zero && !text.starts_with('{')) {
      if (const auto guess = guess_binary_format(file.first_bytes(kTellingBytes)); !guess.empty())
        file.fail(fmt::format("is not a safetensors file{}", guess));
    }
    if (start + got < text.size()) {
      file.fail(fmt::format("is cut off: its header needs {} bytes, and it holds {}", length,
                            start + got));
    }
    // The parser would take a zero byte for the end.
    if (has_zero) file.fail("is not a safetensors file, or is damaged: its header is not text");
  }
  return text;
}

std::string as_json(const char* op, const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail("{}: {} is not UTF-8, as names and metadata must be", op, json_string(shortened(text)));
  }
}

std::string json_list(const std::vector<int64_t>& numbers) { return Json(numbers).dump(); }

}  // namespace

SafetensorsHeader read_header(InputFile& file) {
  const uint64_t length = read_length(file);
  SafetensorsHeader header;
  HeaderParser parser(file, header);
  Json::sax_parse(read_json(file, length), &parser);
  return header;
}

std::string encode_header(const char* op, const SafetensorsHeader& header) {
  std::vector<std::string> members;
  for (const auto& [key, value] : header.metadata)
    members.push_back(as_json(op, key) + ':' + as_json(op, value));
  if (!members.empty())
    members = {fmt::format("\"{}\":{{{}}}", kMetadataKey, joined(members, ","))};
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    if (entry.name == kMetadataKey) fail("{}: a tensor cannot be named '{}'", op, kMetadataKey);
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":{}}})",
                                  as_json(op, entry.name), entry.dtype, json_list(entry.shape),
                                  json_list(entry.offsets)));
  }
  std::string text = '{' + joined(members, ",") + '}';
  text.append(-text.size() % 8, ' ');
  if (text.size() > kLongestHeader) {
    fail("{}: the names and metadata take {} bytes; the format allows 100 MB", op, text.size());
  }
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{text.size()});
  return text.insert(0, length.data(), length.size());
}

std::string safetensors_name(DType dtype) {
  std::string name = dtype == DType::boolean ? "bool" : to_string(dtype);
  for (char& letter : name) letter = letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return name;
}

std::optional<DType> dtype_named(const std::string& name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (safetensors_name(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace reel::detail
