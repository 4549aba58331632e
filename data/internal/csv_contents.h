#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reel::detail {

/// What a `data::Table` holds.
struct CsvContents {
  std::string path;
  char separator = ',';
  std::optional<char> decimal_mark;
  int64_t header_line = 0;  ///< 0 without one.
  std::vector<std::string> names;
  std::multimap<std::string, size_t> places;  ///< Of the columns, by `ascii_lower_case(name)`.
  std::vector<std::string> columns;           ///< Their cells, each ended by a zero byte.
  std::vector<int64_t> lines;                 ///< Where each row starts.
};

}  // namespace reel::detail
