#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <reel/data/csv.h>
#include <reel/data/internal/csv_splitter.h>
#include <reel/io/internal/input_file.h>

namespace reel::detail {

/// The first of some cells that each end with a zero byte. It moves `cells` on to the second.
inline std::string_view take_cell(const char*& cells) {
  const std::string_view cell = cells;
  cells += cell.size() + 1;
  return cell;
}

/// For a message: shortened, and in quotes.
std::string quoted_cell(std::string_view cell);

/// A file's rows that are not empty, from `first_line` to `last_line`, one at a time.
class CsvRows {
 public:
  CsvRows(const std::string& path, char separator, const data::CsvOptions& options);

  /// The X of a first line "sep=X", which is not a row.
  std::optional<char> declared_separator() const { return declared_separator_; }

  /// False at the end, and at a row that cannot be split, for which `problem` then says why.
  bool next(CsvRow& row);
  /// For `InputFile::fail`; empty if there is none.
  const std::string& problem() const { return problem_; }
  const InputFile& file() const { return file_; }

 private:
  bool has_text();
  std::string_view next_piece();
  bool split_row(CsvRow& row);

  InputFile file_;
  CsvSplitter split_;
  int64_t line_ = 1, first_line_, last_line_;
  std::string chunk_, problem_;
  std::string_view unread_;
  std::optional<char> declared_separator_;
};

}  // namespace reel::detail
