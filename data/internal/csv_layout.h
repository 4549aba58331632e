#pragma once

#include <cstdint>
#include <string>

#include <reel/data/csv.h>

namespace reel::detail {

struct CsvLayout {
  char separator = ',';
  int64_t first_line = 1;  ///< Rows above it are a title.
};

/// What the options say, and else what the file's first rows show.
CsvLayout find_csv_layout(const std::string& path, const data::CsvOptions& options);

}  // namespace reel::detail
