#include <reel/data/internal/csv_layout.h>

#include <algorithm>
#include <map>
#include <vector>

#include <reel/base/internal/fail.h>
#include <reel/data/internal/csv_rows.h>

namespace reel::detail {
namespace {

// The first rows as one separator splits them, without their text.
struct CsvSample {
  CsvSample(const std::string& path, char candidate, const data::CsvOptions& options)
      : separator(candidate) {
    constexpr size_t kRows = 100;
    CsvRows source(path, separator, options);
    for (CsvRow row; rows.size() < kRows && source.next(row);)
      rows.push_back({row.line, {}, row.count, row.filled, row.reach});
  }

  // The commonest size above 1, the least if several are, and how many rows have it.
  std::pair<size_t, int64_t> usual(size_t CsvRow::* size) const {
    std::map<size_t, int64_t> votes{{1, 0}};
    for (const CsvRow& row : rows) {
      if (row.*size > 1) ++votes[row.*size];
    }
    return *std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  }

  // How many rows split alike; 0 if, below any title, most rows do not split at all.
  int64_t support() const {
    const auto is_split = [](const CsvRow& row) { return row.count > 1; };
    const auto first = std::ranges::find_if(rows, is_split);
    const bool is_table = 2 * std::count_if(first, rows.end(), is_split) >= rows.end() - first;
    return is_table ? usual(&CsvRow::count).second : 0;
  }

  // A title's rows are narrower than the table. Each is a single cell, or they end at an empty
  // line.
  int64_t line_below_title() const {
    const size_t width = usual(&CsvRow::reach).first;
    const auto header = std::ranges::find_if(rows, [&](auto& row) { return row.reach >= width; });
    if (rows.end() - header < 2) return 1;
    auto first = header;
    for (auto row = header; row != rows.begin() && row[-1].line + 1 == row->line; --row) {
      if (row[-1].filled > 1) first = row - 1;
    }
    return first->line;
  }

  char separator;
  std::vector<CsvRow> rows;
};

}  // namespace

CsvLayout find_csv_layout(const std::string& path, const data::CsvOptions& options) {
  const CsvRows start(path, ',', options);
  const std::optional<char> known =
      options.separator ? options.separator : start.declared_separator();
  std::vector<CsvSample> samples;
  for (const char candidate : known ? std::string{*known} : ",;\t|")
    samples.emplace_back(path, candidate, options);

  const CsvSample& best = *std::ranges::max_element(samples, {}, &CsvSample::support);
  for (const CsvSample& other : samples) {
    if (&other == &best || other.support() == 0 || other.support() < best.support()) continue;
    start.file().fail(fmt::format("splits as well at {} as at {}; set `separator`",
                                  quoted_cell({&best.separator, 1}),
                                  quoted_cell({&other.separator, 1})));
  }
  // Without a header, nothing would show that a row was mistaken for a title.
  const bool may_have_title = !options.first_line && options.names.empty();
  return {best.separator,
          may_have_title ? best.line_below_title() : options.first_line.value_or(1)};
}

}  // namespace reel::detail
