#pragma once

#include <reel/base/error.h>
#include <reel/io/text.h>

#include <nlohmann/json.hpp>

/// Calls `use(json)` on a file's contents. What either finds wrong with them names the file.
template <class Use>
void read_json(const std::string& path, const Use& use) {
  try {
    use(nlohmann::json::parse(reel::io::read_text(path)));
  } catch (const nlohmann::json::exception& error) {
    throw reel::Error(std::string("cannot use '").append(path).append("': ").append(error.what()));
  }
}

/// -1 for what is not a whole number, which `get` would cut down to one.
inline int64_t whole_number(const nlohmann::json& json) {
  return json.is_number_integer() ? json.get<int64_t>() : -1;
}
