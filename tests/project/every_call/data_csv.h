#pragma once

#include <reel/data/csv.h>

#include "yields.h"

namespace data_csv_calls {

using namespace reel;

[[gnu::used]] inline void files() {
  const data::CsvOptions options{.separator = ';',
                                 .decimal_mark = ',',
                                 .first_line = 2,
                                 .last_line = 9,
                                 .names = {"a", "b"},
                                 .quotes = false};
  yields<data::Table>(data::read_csv("a.csv"), data::read_csv("a.csv", options));
}

[[gnu::used]] inline void columns(const data::Table& table) {
  const data::NumberOptions numbers{.dtype = DType::f64, .fill = 0, .missing = {"?"}};
  const data::Categories kinds = table.categories("b");
  yields<int64_t>(table.rows());
  yields<std::vector<std::string>>(table.columns(), table.text("b"), kinds.names);
  yields<Tensor>(table.numbers({"a", "b"}), table.numbers({"a"}, numbers), kinds.codes);
  yields<data::Categories>(table.categories("b", kinds.names),
                           table.categories("b", kinds.names, data::CategoryOptions{.unknown = 0}));
}

}  // namespace data_csv_calls
