#include <reel/data/internal/csv_number.h>

#include <algorithm>
#include <charconv>
#include <string>

#ifndef __cpp_lib_to_chars
#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif
#endif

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
bool read_double(std::string_view text, double& value) {
#ifdef __cpp_lib_to_chars
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size();
#else
  // Apple's libc++ has that only from macOS 26. strtod also takes white space, a plus and hex.
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  if (digits.find_first_of("0123456789.iInN") != 0) return false;
  if (digits.starts_with("0x") || digits.starts_with("0X")) return false;
  static auto* const plain_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(text);
  char* stop = nullptr;
  errno = 0;
  value = strtod_l(terminated.c_str(), &stop, plain_locale);
  const bool is_out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  return !is_out_of_range && stop == terminated.c_str() + terminated.size();
#endif
}

std::optional<CsvNumber> parse_plain_number(std::string_view text) {
  CsvNumber number;
  if (!read_double(text, number.value)) return std::nullopt;

  const char* begin = text.data();
  const char* end = begin + text.size();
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
