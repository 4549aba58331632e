#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/data/csv.h>
#include <reel/data/internal/ascii.h>
#include <reel/data/internal/csv_contents.h>
#include <reel/data/internal/csv_number.h>
#include <reel/data/internal/csv_rows.h>

namespace reel::data {
namespace {

using detail::CsvContents;
using detail::CsvNumber;
using detail::quoted_cell;

[[noreturn]] void fail_no_column(const char* op, const CsvContents& table,
                                 const std::string& name) {
  constexpr size_t kMostShown = 30;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(table.names.size(), kMostShown); ++i)
    shown.push_back(quoted_cell(table.names[i]));
  if (table.names.size() > kMostShown) shown.emplace_back("...");
  detail::fail("{}: '{}' has no column {}; {} {}", op, table.path, quoted_cell(name),
               table.header_line == 0
                   ? "`names` has"
                   : fmt::format("its header, taken from line {}, has", table.header_line),
               detail::joined(shown, ", "));
}

size_t place_of_column(const char* op, const CsvContents& table, const std::string& name) {
  std::vector<size_t> exact;
  std::vector<size_t> in_any_case;
  for (auto [at, end] = table.places.equal_range(detail::ascii_lower_case(name)); at != end; ++at)
    (table.names[at->second] == name ? exact : in_any_case).push_back(at->second);
  const std::vector<size_t>& found = exact.empty() ? in_any_case : exact;
  if (found.empty()) fail_no_column(op, table, name);
  if (found.size() > 1) {
    detail::fail(
        "{}: '{}' has {} columns named {}; rename them, or give `names` and the `first_line` below "
        "the header",
        op, table.path, found.size(), quoted_cell(name));
  }
  return found.front();
}

// Goes down a column. A copy remembers a cell.
class ColumnCursor {
 public:
  ColumnCursor(const char* op, const CsvContents& table, const std::string& name)
      : op_(op), table_(&table), place_(place_of_column(op, table, name)) {
    rest_ = table.columns[place_].data();
  }

  bool advance() {
    if (rows_ == table_->lines.size()) return false;
    cell_ = detail::take_cell(rest_);
    ++rows_;
    return true;
  }
  std::string_view cell() const { return cell_; }

  std::string described() const {
    return fmt::format("{} on line {}, in column {}", quoted_cell(cell_), table_->lines[rows_ - 1],
                       quoted_cell(table_->names[place_]));
  }
  [[noreturn]] void fail(const std::string& problem) const {
    detail::fail("{}: '{}' has {}, {}", op_, table_->path, described(), problem);
  }

 private:
  const char* op_;
  const CsvContents* table_;
  size_t place_, rows_ = 0;
  const char* rest_;
  std::string_view cell_;
};

// Whether T has just the whole number that the cell spells.
template <class T>
bool holds_whole_number(const CsvNumber& number) {
  const auto rounded = static_cast<T>(number.value);
  return number.exact && rounded < 0x1p63 && static_cast<int64_t>(rounded) == *number.exact;
}

class NumberColumns {
 public:
  NumberColumns(const CsvContents& table, const std::vector<std::string>& names,
                const NumberOptions& options)
      : table_(table), options_(options) {
    for (const std::string& name : names) columns_.push_back({{"Table::numbers", table, name}});
    if (table.decimal_mark) {
      mark_ = *table.decimal_mark;
    } else {
      find_decimal_mark();
    }
  }

  template <class T>
  Tensor read() {
    const Tensor values = Tensor::empty({std::ssize(table_.lines), std::ssize(columns_)},
                                        dtype_of<T>(), Device::cpu());
    T* next = values.output_data<T>();
    for (size_t row = 0; row < table_.lines.size(); ++row) {
      for (Column& column : columns_) *next++ = next_value<T>(column);
    }
    for (const Column& column : columns_) {
      if (!column.is_whole || !column.rounded) continue;
      column.rounded->fail(
          fmt::format("which {} would round; set `dtype` to {}i64, or take ids as `categories`",
                      dtype_of<T>(), std::is_same_v<T, float> ? "f64 or " : ""));
    }
    return values.to(current_device());
  }

 private:
  struct Column {
    ColumnCursor cursor;
    bool is_whole = true;
    std::optional<ColumnCursor> rounded = {};
  };

  bool is_missing(std::string_view cell) const {
    return std::ranges::find(options_.missing, cell) != options_.missing.end();
  }

  void find_decimal_mark() {
    std::optional<ColumnCursor> in_doubt;
    for (const Column& column : columns_) {
      for (ColumnCursor cursor = column.cursor; cursor.advance();) {
        const auto is_mark = [](char letter) { return letter == '.' || letter == ','; };
        if (std::ranges::none_of(cursor.cell(), is_mark)) continue;
        const std::string_view cell = detail::trimmed_cell(cursor.cell());
        const bool by_point = detail::parse_csv_number(cell, '.').has_value();
        const bool by_comma = detail::parse_csv_number(cell, ',').has_value();
        if (is_missing(cell) || (!by_point && !by_comma)) continue;
        if (by_point != by_comma) {
          mark_ = by_point ? '.' : ',';
          evidence_ = ", as in " + cursor.described();
          return;
        }
        const bool is_plain = table_.separator == ',' && cell.find(',') == std::string_view::npos;
        if (!is_plain && !in_doubt) in_doubt = cursor;
      }
    }
    if (in_doubt)
      in_doubt->fail("which may have decimals or thousands; give read_csv the `decimal_mark`");
  }

  [[noreturn]] void fail_as_no_number(const ColumnCursor& cursor) const {
    if (detail::parse_csv_number(detail::trimmed_cell(cursor.cell()), mark_ == '.' ? ',' : '.'))
      cursor.fail(fmt::format("but the decimal mark is '{}'{}", mark_, evidence_));
    cursor.fail(
        "which is not a number that f64 holds; list it in `missing`, or take the column as "
        "`categories` or `text`, or export it without units and currency signs");
  }

  template <class T>
  T next_value(Column& column) const {
    ColumnCursor& cursor = column.cursor;
    cursor.advance();
    const std::string_view cell = detail::trimmed_cell(cursor.cell());
    std::optional<CsvNumber> number;
    if (!is_missing(cell)) {
      number = detail::parse_csv_number(cell, mark_);
      if (!number) fail_as_no_number(cursor);
    }
    if (!number || std::isnan(number->value)) {
      if (!options_.fill) cursor.fail("which is a missing value; set `fill` to a number or to NaN");
      return static_cast<T>(*options_.fill);
    }
    if constexpr (std::is_integral_v<T>) {
      if (!number->exact) cursor.fail("which is not written as a whole number that i64 holds");
      return *number->exact;
    } else {
      const auto value = static_cast<T>(number->value);
      if (std::isinf(value) && std::isfinite(number->value))
        cursor.fail("which is too large for f32; set `dtype` to f64");
      column.is_whole = column.is_whole && number->is_whole;
      if (column.is_whole && !column.rounded && !holds_whole_number<T>(*number))
        column.rounded = cursor;
      return value;
    }
  }

  const CsvContents& table_;
  const NumberOptions& options_;
  std::vector<Column> columns_;
  char mark_ = '.';
  std::string evidence_;
};

}  // namespace

Table::Table(std::shared_ptr<const CsvContents> contents) : contents_(std::move(contents)) {}

const CsvContents& Table::contents() const {
  if (contents_ == nullptr) detail::fail("Table: it has been moved from");
  return *contents_;
}

int64_t Table::rows() const { return std::ssize(contents().lines); }

const std::vector<std::string>& Table::columns() const { return contents().names; }

Tensor Table::numbers(const std::vector<std::string>& columns, const NumberOptions& options) const {
  NumberColumns source(contents(), columns, options);
  if (options.dtype == DType::f32) return source.read<float>();
  if (options.dtype == DType::f64) return source.read<double>();
  if (options.dtype != DType::i64)
    detail::fail("Table::numbers: `dtype` is {}; it must be f32, f64 or i64", options.dtype);
  if (const double fill = options.fill.value_or(0);
      fill != std::trunc(fill) || fill < -0x1p63 || fill >= 0x1p63) {
    detail::fail("Table::numbers: `fill` is {}; for i64 it must be a whole number", fill);
  }
  return source.read<int64_t>();
}

Categories Table::categories(const std::string& column) const {
  std::unordered_set<std::string_view> distinct;
  for (ColumnCursor cursor("Table::categories", contents(), column); cursor.advance();)
    distinct.insert(cursor.cell());
  std::vector<std::string> names(distinct.begin(), distinct.end());
  std::ranges::sort(names);
  return categories(column, names);
}

Categories Table::categories(const std::string& column, const std::vector<std::string>& names,
                             const CategoryOptions& options) const {
  std::unordered_map<std::string_view, int64_t> code_of;
  for (const std::string& name : names) {
    if (!code_of.emplace(name, code_of.size()).second)
      detail::fail("Table::categories: the names have {} twice", quoted_cell(name));
  }
  const Tensor codes = Tensor::empty({rows()}, DType::i64, Device::cpu());
  auto* next = codes.output_data<int64_t>();
  for (ColumnCursor cursor("Table::categories", contents(), column); cursor.advance();) {
    const auto known = code_of.find(cursor.cell());
    const std::optional<int64_t> code = known == code_of.end() ? options.unknown : known->second;
    if (!code) {
      cursor.fail(fmt::format(
          "which is none of the {} names; set `unknown` to a code for such cells", names.size()));
    }
    *next++ = *code;
  }
  return {codes.to(current_device()), names};
}

std::vector<std::string> Table::text(const std::string& column) const {
  std::vector<std::string> cells;
  for (ColumnCursor cursor("Table::text", contents(), column); cursor.advance();)
    cells.emplace_back(cursor.cell());
  return cells;
}

}  // namespace reel::data
