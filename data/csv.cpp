#include <reel/data/csv.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <reel/base/internal/fail.h>
#include <reel/data/internal/ascii.h>
#include <reel/data/internal/csv_contents.h>
#include <reel/data/internal/csv_layout.h>
#include <reel/data/internal/csv_number.h>
#include <reel/data/internal/csv_rows.h>

namespace reel::data {
namespace {

using detail::CsvRow;
using detail::quoted_cell;
using detail::take_cell;

void check_csv_options(const CsvOptions& options) {
  if (const char mark = options.decimal_mark.value_or('.'); mark != '.' && mark != ',')
    detail::fail("read_csv: `decimal_mark` is {}; it must be '.' or ','", quoted_cell({&mark, 1}));
  const char separator = options.separator.value_or(',');
  if (separator == 0 || (separator & 0x80) != 0 || separator == '"' || separator == '\n' ||
      separator == '\r') {
    detail::fail("read_csv: `separator` is {}; it must be ASCII, and not a quote or a line break",
                 quoted_cell({&separator, 1}));
  }
  const int64_t first = options.first_line.value_or(1);
  const int64_t last = options.last_line.value_or(first);
  if (first < 1 || last < first) {
    detail::fail("read_csv: the lines are {} to {}; they count from 1, and must be in order", first,
                 last);
  }
}

// Years may name columns, but a fraction hardly does, and nor do numbers alone.
bool looks_like_csv_values(const std::vector<std::string>& names) {
  bool has_word = false;
  for (const std::string& name : names) {
    auto number = detail::parse_csv_number(name, '.');
    if (!number) number = detail::parse_csv_number(name, ',');
    if (number && !number->is_whole && std::isfinite(number->value)) return true;
    has_word = has_word || (!name.empty() && !(number && number->is_whole));
  }
  return !has_word;
}

bool looks_like_csv_totals(const CsvRow& row) {
  std::string label = detail::ascii_lower_case(&row.cells[row.cells.find_first_not_of('\0')]);
  std::erase(label, ':');
  return label == "total" || label == "totals" || label == "grand total" || label == "sum";
}

class CsvReader {
 public:
  CsvReader(const std::string& path, const CsvOptions& options, char separator)
      : options_(options), rows_(path, separator, options) {
    table_ = {path, separator, options.decimal_mark, 0, options.names};
  }

  void read_header(bool is_line_given) {
    constexpr size_t kMostColumns = size_t{1} << 20;
    if (!next(header_)) fail("has no header and no rows");
    if (header_.reach > kMostColumns)
      fail("has {} columns on line {}; the limit is {}", header_.reach, header_.line, kMostColumns);
    table_.header_line = header_.line;
    for (const char* cells = header_.cells.data(); table_.names.size() < header_.reach;)
      table_.names.emplace_back(detail::trimmed_cell(take_cell(cells)));
    if (!is_line_given && looks_like_csv_values(table_.names)) {
      fail(
          "has numbers on line {}, where a header should be; give `names` if there is none, or set "
          "`first_line` to the header's line, or else `separator`",
          header_.line);
    }
  }

  detail::CsvContents read_rows() && {
    table_.columns.resize(table_.names.size());
    bool ends_with_totals = false;
    for (CsvRow row; next(row);) {
      check(row);
      const char* cells = row.cells.data();
      for (std::string& column : table_.columns) column.append(take_cell(cells)).push_back('\0');
      table_.lines.push_back(row.line);
      ends_with_totals = looks_like_csv_totals(row);
    }
    if (ends_with_totals && !options_.last_line) {
      fail(
          "seems to end with totals, on line {0}; set `last_line` to {1} to leave them out, or to "
          "{0} to keep them",
          table_.lines.back(), table_.lines.back() - 1);
    }
    index_columns();
    return std::move(table_);
  }

 private:
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> problem, const Args&... args) const {
    rows_.file().fail(fmt::format(problem, args...));
  }

  bool next(CsvRow& row) {
    if (rows_.next(row)) return true;
    if (!rows_.problem().empty()) rows_.file().fail(rows_.problem());
    return false;
  }

  void check(const CsvRow& row) const {
    const size_t width = table_.names.size();
    if (row.count < width || row.reach > width) {
      const bool is_short = row.count < width;
      const size_t cells = is_short ? row.count : row.reach;
      fail("has {} cell{} on line {}, split at {}, but {} {} columns; {}", cells,
           cells == 1 ? "" : "s", row.line, quoted_cell({&table_.separator, 1}),
           header_.line == 0 ? "`names` has"
                             : fmt::format("the header on line {} names", header_.line),
           width,
           is_short
               ? "fill the row, or set `first_line` or `last_line` if it is no part of the table"
               : "quote a cell that holds the separator, or set `first_line` if the table "
                 "starts further down");
    }
    if (width > 1 && row.cells == header_.cells)
      fail("repeats its header on line {}; remove that line", row.line);
  }

  // It drops those that have neither a name nor a value.
  void index_columns() {
    const std::vector<std::string> names = std::exchange(table_.names, {});
    std::vector<std::string> columns = std::exchange(table_.columns, {});
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty() && columns[i].size() == table_.lines.size()) continue;
      table_.places.emplace(detail::ascii_lower_case(names[i]), table_.names.size());
      table_.names.push_back(names[i]);
      table_.columns.push_back(std::move(columns[i]));
      table_.columns.back().shrink_to_fit();
    }
  }

  CsvOptions options_;
  detail::CsvRows rows_;
  CsvRow header_;
  detail::CsvContents table_;
};

}  // namespace

Table read_csv(const std::string& path, const CsvOptions& options) {
  constexpr uint64_t kMostBytes = uint64_t{16} << 30;
  check_csv_options(options);
  if (const detail::InputFile file("read_csv", path); !file.shortfall(kMostBytes + 1))
    file.fail("has more than 16 GiB of text, which is the limit; split it");
  const detail::CsvLayout layout = detail::find_csv_layout(path, options);
  CsvOptions below_title = options;
  below_title.first_line = layout.first_line;
  CsvReader reader(path, below_title, layout.separator);
  if (options.names.empty()) reader.read_header(options.first_line.has_value());
  return Table(std::make_shared<detail::CsvContents>(std::move(reader).read_rows()));
}

}  // namespace reel::data
