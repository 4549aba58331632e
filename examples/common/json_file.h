#pragma once

#include <reel/base/error.h>
#include <reel/io/text.h>

#include <cmath>
#include <nlohmann/json.hpp>

/// Calls `use(json)` on a file's contents. What either finds wrong with them names the file.
template <class Use>
void read_json(const std::string& path, const Use& use) {
  const std::string text = reel::io::read_text(path);
  if (text.empty()) throw reel::Error("'" + path + "' is empty");
  if (text.starts_with('<')) throw reel::Error("'" + path + "' looks like a web page, not JSON");
  try {
    use(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    throw reel::Error(std::string("cannot use '").append(path).append("': ").append(error.what()));
  }
}

/// -1 for what is not a whole number, which `get` would cut down to one.
inline int64_t whole_number(const nlohmann::json& json) {
  const double value = json.is_number() ? json.get<double>() : -1;
  return std::abs(value) < 0x1p53 && value == std::trunc(value) ? static_cast<int64_t>(value) : -1;
}
