#include <reel/data/csv.h>

#include <stdexcept>

#include "parsers.h"

namespace reel::test {
namespace {

std::vector<std::string> csv_seeds() {
  return {golden("csv/quoted.csv"), golden("csv/tabs.tsv"),
          "sep=;\r\nSales;;\r\n\r\nid;sum;\r\n9007199254740993;1.234,5;\r\n;;\r\n-2;1 000;\r\n"};
}

void read_csv_columns(std::string_view bytes) {
  const data::Table table = data::read_csv(as_file(bytes));
  for (const std::string& column : table.columns()) {
    const auto [codes, names] = table.categories(column);
    std::vector<std::string> spelled;
    for (const int64_t code : codes.to_vector<int64_t>()) spelled.push_back(names.at(code));
    if (spelled != table.text(column)) throw std::logic_error("the codes do not spell the column");
    for (const DType dtype : {DType::f32, DType::f64, DType::i64}) {
      try {
        table.numbers({column}, {.dtype = dtype, .fill = 0});
      } catch (const Error&) {
        continue;  // The column is text.
      }
    }
  }
}

const Listed kCsv({"csv", csv_seeds, read_csv_columns});

}  // namespace
}  // namespace reel::test
