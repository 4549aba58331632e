#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include <reel/base/internal/fail.h>
#include <reel/data/tokenizer/unicode.h>

namespace reel::detail {

/// A value in a tokenizer.json, which can say where it is. One that is missing is null. It throws
/// when it is used as what it is not.
class TokenizerSetting {
 public:
  using Json = nlohmann::json;

  TokenizerSetting(const std::string& source, const Json& value, std::string name = "")
      : source_(&source), value_(&value), name_(std::move(name)) {}

  const Json& json() const { return *value_; }
  bool is_set() const { return !value_->is_null(); }

  TokenizerSetting operator[](const std::string& key) const {
    static const Json missing;
    if (!value_->is_object()) refuse("it must be an object");
    const auto found = value_->find(key);
    return {*source_, found == value_->end() ? missing : *found,
            (name_.empty() ? "" : name_ + ".") + utf8_excerpt(key)};
  }

  size_t length() const {
    if (!value_->is_array()) refuse("it must be a list");
    return value_->size();
  }
  TokenizerSetting item(size_t index) const {
    return {*source_, value_->at(index), fmt::format("{}[{}]", name_, index)};
  }

  const std::string& text() const {
    if (!value_->is_string()) refuse("it must be a string");
    return value_->get_ref<const std::string&>();
  }

  bool flag(bool if_missing = false) const {
    if (is_set() && !value_->is_boolean()) refuse("it must be true or false");
    return is_set() ? value_->get<bool>() : if_missing;
  }

  int32_t id_below(size_t end) const {
    if (!value_->is_number_unsigned() || value_->get<uint64_t>() >= end)
      refuse(fmt::format("it must be a whole number below {}", end));
    return value_->get<int32_t>();
  }

  /// Throws unless it is null or this value, with which it has no effect.
  void require_off(const Json& off = nullptr) const {
    if (is_set() && *value_ != off) refuse("Reel takes only " + off.dump() + " there");
  }

  [[noreturn]] void refuse(std::string_view rule) const {
    fail("Tokenizer: in {}, {} is {}; {}", *source_, name_,
         is_set() ? utf8_excerpt(value_->dump()) : "missing or null", rule);
  }

 private:
  const std::string* source_;
  const Json* value_;
  std::string name_;
};

}  // namespace reel::detail
