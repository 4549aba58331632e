#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <reel/tensor/tensor.h>

namespace reel::detail {
struct CsvContents;
}

namespace reel::data {

/// For `read_csv`. What is not set is told from the file; where that is in doubt, an Error names
/// the option to set. Lines count from 1, as in an editor.
struct CsvOptions {
  /// If not set, that of a first line such as "sep=;", or else a comma, semicolon, tab or '|'.
  std::optional<char> separator = {};
  /// '.' or ','. The other may then group thousands, as a space or an apostrophe always may.
  std::optional<char> decimal_mark = {};
  /// Where the table starts: its header, or with `names` its first row. No line above is parsed.
  std::optional<int64_t> first_line = {};
  /// Where its last row starts, so that totals and notes below it are left out.
  std::optional<int64_t> last_line = {};
  /// The columns' names, for a file that has no header.
  std::vector<std::string> names = {};
  /// False takes '"' as an ordinary letter, as some TSV files need.
  bool quotes = true;
};

/// For `Table::numbers`.
struct NumberOptions {
  DType dtype = DType::f32;  ///< f32, f64 or i64.
  /// Stands in for a missing value, and may be NaN. If not set, a missing value is an Error.
  std::optional<double> fill = {};
  /// The cells that count as missing. So does any spelling of NaN.
  std::vector<std::string> missing = {"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"};
};

/// For `Table::categories` with known names.
struct CategoryOptions {
  /// The code of a cell that is none of the names. If not set, such a cell is an Error.
  std::optional<int64_t> unknown = {};
};

/// A column of categories.
struct Categories {
  Tensor codes;                    ///< i64 [rows]: each row's place in `names`.
  std::vector<std::string> names;  ///< The text of each category.
};

/// The cells of a file, as text until a column is asked for. So a column that is never used needs
/// neither valid values nor a name of its own. A name may differ from the header's in the case of
/// ASCII letters. Tensors are on the current device. Copies share the cells, which never change.
class Table {
 public:
  /// Internal.
  explicit Table(std::shared_ptr<const detail::CsvContents> contents);

  /// Without the header and empty rows.
  int64_t rows() const;
  /// The names, in the file's order.
  const std::vector<std::string>& columns() const;

  /// [rows, columns]. Without a `decimal_mark`, the first of these cells that can be read in only
  /// one way decides it. If none does, 1,234 is an Error, and so is 1.234 unless commas separate
  /// the cells. A column of whole numbers, such as ids, is never rounded: that is an Error too.
  /// Units, currency signs, percentages and dates are not read as numbers.
  Tensor numbers(const std::vector<std::string>& columns, const NumberOptions& options = {}) const;

  /// Each distinct text is a category, also "" and "NA". The names are sorted by their bytes,
  /// so "10" comes before "2". To keep labels that are numbers, read them by `numbers` as i64.
  Categories categories(const std::string& column) const;
  /// With these distinct names, such as the training file's, so that the codes mean the same.
  Categories categories(const std::string& column, const std::vector<std::string>& names,
                        const CategoryOptions& options = {}) const;

  /// Each row's cell. A line break in one is "\n", and spaces around an unquoted one are dropped.
  std::vector<std::string> text(const std::string& column) const;

 private:
  const detail::CsvContents& contents() const;
  std::shared_ptr<const detail::CsvContents> contents_;
};

/// Reads a CSV or TSV file in UTF-8, plain or gzipped. It passes over empty rows, empty columns
/// without a name, and a title above the header. It takes a byte-order mark, any line ends, and
/// line breaks in quotes. The separator and the title are told from the first 100 rows.
///
/// A first row of words is taken for the header, so give `names` if it is none. A last row that
/// starts with "Total", "Totals", "Grand total" or "Sum" is an Error unless `last_line` is set;
/// totals under another label are taken for data.
///
/// The limits are 16 GiB of text, 16 MiB in a row and 2^20 columns. The table takes about as much
/// memory as the text, or up to twice that while it is read, and 8 bytes a row.
Table read_csv(const std::string& path, const CsvOptions& options = {});

}  // namespace reel::data
