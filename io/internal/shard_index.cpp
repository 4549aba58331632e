#include <reel/io/internal/shard_index.h>

#include <nlohmann/json.hpp>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/other_formats.h>

namespace reel::detail {
namespace {

constexpr size_t kLongestIndex = 100'000'000;

// Takes the JSON piece by piece, so that memory follows what is kept. The map is at depth 2.
class IndexParser final : public nlohmann::json::json_sax_t {
 public:
  IndexParser(const InputFile& file, ShardIndex& index) : file_(file), index_(index) {}

  bool key(std::string& key) override {
    if (depth_ == 1) is_weight_map_ = key == "weight_map";
    name_ = key;
    return true;
  }

  bool string(std::string& shard) override {
    if (!is_in_map()) return true;
    if (shard.empty() || shard == "." || shard == ".." ||
        shard.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
      file_.fail(fmt::format(
          "has '{}' in {}; an index may name only files that lie beside it, with no folder",
          shortened(name_), json_string(shortened(shard))));
    }
    index_[shard].push_back(name_);
    return true;
  }

  bool start_object(size_t /*size*/) override { return descend(); }
  bool start_array(size_t /*size*/) override {
    if (depth_ == 1) is_weight_map_ = false;
    return descend();
  }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*number*/) override { return other_value(); }
  bool number_unsigned(uint64_t /*number*/) override { return other_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) override {
    return other_value();
  }
  bool binary(nlohmann::json::binary_t& /*bytes*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    file_.fail(fmt::format("is not valid JSON at its byte {}{}", position,
                           depth_ == 0 && index_.empty() ? guess_other_format(file_) : ""));
  }

 private:
  static constexpr int kDeepest = 32;

  bool is_in_map() const { return is_weight_map_ && depth_ == 2; }

  bool other_value() const {
    if (!is_in_map()) return true;
    file_.fail(fmt::format("does not give a file's name for '{}'", shortened(name_)));
  }

  bool descend() {
    other_value();
    if (++depth_ > kDeepest) file_.fail(fmt::format("nests more than {} deep", kDeepest));
    return true;
  }

  const InputFile& file_;
  ShardIndex& index_;
  std::string name_;
  int depth_ = 0;
  bool is_weight_map_ = false;
};

}  // namespace

ShardIndex read_shard_index(InputFile& file) {
  if (file.is_empty()) file.fail("is empty");
  const uint64_t length = file.length_up_to(kLongestIndex + 1);
  if (length > kLongestIndex) file.fail("has more than 100 MB, which is the limit for an index");
  std::string text(length, '\0');
  file.seek(0);
  text.resize(file.read(text.data(), text.size()));
  ShardIndex index;
  IndexParser parser(file, index);
  nlohmann::json::sax_parse(text, &parser);
  if (index.empty()) {
    file.fail(
        "is not the index of a sharded model, since it has no \"weight_map\" of tensors to files; "
        "give the model's folder");
  }
  return index;
}

}  // namespace reel::detail
