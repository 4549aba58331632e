#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace reel::detail {

struct CsvNumber {
  double value = 0;
  bool is_whole = false;         ///< It is written without an exponent, as 12 or 12.00.
  std::optional<int64_t> exact;  ///< If it is whole, and fits.
};

/// Without the spaces, tabs and no-break spaces around it.
std::string_view trimmed_cell(std::string_view cell);

/// A trimmed cell as a number with that decimal mark, whose thousands may be grouped. Nothing if it
/// is none, or is outside a double's range.
std::optional<CsvNumber> parse_csv_number(std::string_view cell, char decimal_mark);

}  // namespace reel::detail
