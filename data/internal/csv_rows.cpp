#include <reel/data/internal/csv_rows.h>

#include <algorithm>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/other_formats.h>

namespace reel::detail {
namespace {

constexpr std::string_view kSaveAsCsv = "save it as \"CSV UTF-8\"";

bool is_csv_line_end(char letter) { return letter == '\n' || letter == '\r'; }

// A spreadsheet that has opened such a file may save the line quoted, or with more separators.
std::optional<char> separator_declared_by(std::string_view text) {
  std::string line(text.begin(), std::find_if(text.begin(), text.end(), is_csv_line_end));
  std::erase(line, '"');
  const bool declares = (line.starts_with("sep=") || line.starts_with("SEP=")) && line.size() > 4 &&
                        line.find_first_not_of(line[4], 4) == std::string::npos;
  return declares ? std::optional(line[4]) : std::nullopt;
}

}  // namespace

std::string quoted_cell(std::string_view cell) {
  return json_string(shortened(std::string(cell.substr(0, 256))));
}

CsvRows::CsvRows(const std::string& path, char separator, const data::CsvOptions& options)
    : file_("read_csv", path),
      split_(make_csv_splitter(separator, options.quotes)),
      first_line_(options.first_line.value_or(1)),
      last_line_(options.last_line.value_or(INT64_MAX)) {
  has_text();
  if (unread_.starts_with("\xEF\xBB\xBF")) unread_.remove_prefix(3);
  if (is_lfs_pointer(unread_))
    file_.fail("is a Git LFS pointer, and not the table itself; run git lfs pull");
  declared_separator_ = separator_declared_by(unread_);
  if (declared_separator_) first_line_ = std::max<int64_t>(first_line_, 2);
}

bool CsvRows::has_text() {
  if (!unread_.empty()) return true;
  chunk_.resize(size_t{1} << 16);
  chunk_.resize(file_.read(chunk_.data(), chunk_.size()));
  unread_ = chunk_;
  if (line_ == 1 && (unread_.starts_with("\xFF\xFE") || unread_.starts_with("\xFE\xFF")))
    file_.fail(fmt::format("is in UTF-16 or UTF-32; {}", kSaveAsCsv));
  if (unread_.find('\0') != std::string::npos) {
    const std::string start = file_.first_bytes(kTellingBytes);
    if (start.starts_with("PK\3\4") || start.starts_with("\xD0\xCF\x11\xE0"))
      file_.fail(fmt::format("is a workbook or a zip archive; unpack it, or {}", kSaveAsCsv));
    file_.fail(fmt::format("has a zero byte; it must be UTF-8 text, plain or gzipped{}",
                           guess_binary_format(start)));
  }
  return !unread_.empty();
}

// Text without a line break, or else "\n" for a break of any kind; empty at the end.
std::string_view CsvRows::next_piece() {
  if (!has_text()) return {};
  const size_t size =
      std::find_if(unread_.begin(), unread_.end(), is_csv_line_end) - unread_.begin();
  const std::string_view piece = unread_.substr(0, std::max<size_t>(size, 1));
  unread_.remove_prefix(piece.size());
  if (size > 0) return piece;
  ++line_;
  if (piece == "\r" && has_text() && unread_.front() == '\n') unread_.remove_prefix(1);
  return "\n";
}

bool CsvRows::split_row(CsvRow& row) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  row.cells.clear();
  row = {.line = line_, .cells = std::move(row.cells)};
  for (size_t bytes = 0; !row.is_complete && problem_.empty();) {
    const std::string_view piece = next_piece();
    bytes += piece.size();
    if (bytes > kMostBytes) {
      problem_ = fmt::format("has a row of more than 16 MiB from line {}, which is the limit{}",
                             row.line, line_ > row.line ? "; a quote there may not be closed" : "");
    } else if (!split_(piece.empty() ? "\n" : piece, row)) {
      problem_ = fmt::format(
          "has a misplaced quote on line {}{}; a cell with a quote must be in quotes and have it "
          "doubled, unless you set `quotes` to false",
          line_, line_ > row.line ? fmt::format(", in the row from line {}", row.line) : "");
    } else if (piece.empty() && !row.is_complete) {
      problem_ = fmt::format("has a quote that is never closed, in the row from line {}", row.line);
    }
  }
  return problem_.empty();
}

bool CsvRows::next(CsvRow& row) {
  while (line_ < first_line_ && has_text()) next_piece();
  while (line_ <= last_line_ && has_text() && split_row(row)) {
    if (!is_utf8(row.cells)) {
      file_.fail(fmt::format("is not UTF-8 on line {}; {}", row.line, kSaveAsCsv));
    }
    if (row.filled > 0) return true;
  }
  return false;
}

}  // namespace reel::detail
