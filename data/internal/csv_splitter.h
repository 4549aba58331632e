#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace reel::detail {

struct CsvRow {
  int64_t line = 0;   ///< Where it starts.
  std::string cells;  ///< Each ends with a zero byte.
  size_t count = 0;   ///< Of its cells.
  size_t filled = 0;  ///< Of those that are not empty.
  size_t reach = 0;   ///< The count up to the last of those.
  bool is_complete = false;
};

/// Adds the cells that end in a piece of text to `row`. The piece has no zero byte, and no line
/// break but at its end. It returns false at a misplaced quote.
using CsvSplitter = std::function<bool(std::string_view piece, CsvRow& row)>;

/// All that needs libcsv.
CsvSplitter make_csv_splitter(char separator, bool quotes);

}  // namespace reel::detail
