#include <reel/data/internal/csv_number.h>

#include <algorithm>
#include <charconv>
#include <string>

namespace reel::detail {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00A0";

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

// As from_chars reads it, with nothing left over.
std::optional<CsvNumber> parse_plain_number(std::string_view text) {
  CsvNumber number;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, number.value);
  if (error != std::errc() || stop != end) return std::nullopt;

  std::string_view rest = text.substr(text.starts_with('-') ? 1 : 0);
  number.is_whole = !take_digits(rest).empty() &&
                    (rest.empty() ||
                     (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos));
  if (int64_t exact = 0; number.is_whole && std::from_chars(begin, end, exact).ec == std::errc())
    number.exact = exact;
  return number;
}

}  // namespace

std::string_view trimmed_cell(std::string_view cell) {
  for (size_t size = 0; size != cell.size();) {
    size = cell.size();
    for (const std::string_view space : {std::string_view(" "), {"\t"}, kNoBreakSpace}) {
      take_prefix(cell, space);
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::optional<CsvNumber> parse_csv_number(std::string_view cell, char decimal_mark) {
  if (decimal_mark == '.') {
    if (const auto number = parse_plain_number(cell)) return number;
  }
  const bool is_negative = take_prefix(cell, "-") || take_prefix(cell, "\u2212");
  if (!is_negative) take_prefix(cell, "+");
  if (cell.starts_with('-')) return std::nullopt;
  const std::string_view leading = take_digits(cell);
  std::string plain(is_negative ? 1 : 0, '-');
  plain += leading;

  const std::string_view other_mark = decimal_mark == '.' ? "," : ".";
  const bool may_be_grouped = !leading.empty() && leading.size() <= 3 && leading[0] != '0' &&
                              cell.find_first_of("eE") == std::string_view::npos;
  for (const std::string_view gap :
       {other_mark, {" "}, kNoBreakSpace, {"\u202F"}, {"'"}, {"\u2019"}}) {
    if (!may_be_grouped || !cell.starts_with(gap)) continue;
    while (take_prefix(cell, gap)) {
      const std::string_view group = take_digits(cell);
      if (group.size() != 3) return std::nullopt;
      plain += group;
    }
    break;
  }
  if (cell.find(other_mark) != std::string_view::npos) return std::nullopt;
  plain += cell;
  std::ranges::replace(plain, decimal_mark, '.');
  return parse_plain_number(plain);
}

}  // namespace reel::detail
