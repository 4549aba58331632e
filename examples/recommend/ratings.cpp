#include "ratings.h"

#include <fmt/format.h>
#include <reel/base/error.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "../common/files.h"

namespace {

using Row = std::vector<std::string>;

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

class Csv {
 public:
  Csv(std::string_view path, std::string_view text, char separator)
      : path_(path), rest_(text), separator_(separator) {}

  // The next row that holds anything, or an empty one at the end.
  Row next() {
    while (!rest_.empty()) {
      line_ = lines_read_ + 1;
      Row row{field()};
      while (take(separator_)) row.push_back(field());
      if (take('\n')) ++lines_read_;
      if (!std::ranges::all_of(row, &std::string::empty)) return row;
    }
    return {};
  }

  // A comma may be the decimal mark, except where it could also group thousands.
  double number(const std::string& field, const char* rule) const {
    std::string text = field;
    const size_t comma = text.find(',');
    if (comma != std::string::npos && comma + 4 != text.size()) text[comma] = '.';
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value))
      fail(fmt::format("{}, and not '{}'", rule, field));
    return value;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw reel::Error(fmt::format("'{}', line {}: {}", path_, line_, cause));
  }

 private:
  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string take_until(size_t end) {
    std::string taken(rest_.substr(0, end));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string field() {
    std::string text;
    take_until(rest_.find_first_not_of(' '));
    while (take('"')) {
      text += take_until(rest_.find('"'));
      if (!take('"')) fail("a quote opens here and is never closed");
      if (rest_.starts_with('"')) text += '"';
    }
    lines_read_ += std::ranges::count(text, '\n');
    return trimmed(text + take_until(rest_.find_first_of(std::string{separator_, '\n'})));
  }

  std::string_view path_, rest_;
  char separator_;
  int64_t line_ = 0, lines_read_ = 0;
};

// Only the letters of a name count, so "user_id" is "userId".
std::optional<size_t> find_column(const Row& header, const std::vector<std::string_view>& names) {
  for (const std::string_view name : names) {
    for (size_t column = 0; column < header.size(); ++column) {
      std::string letters;
      for (const unsigned char letter : header[column]) {
        if (std::isalnum(letter) != 0) letters += static_cast<char>(std::tolower(letter));
      }
      if (letters == name) return column;
    }
  }
  return std::nullopt;
}

struct Columns {
  explicit Columns(const Row& header)
      : user(find_column(header, {"userid", "user"})),
        item(find_column(header, {"itemid", "movieid", "item", "movie"})),
        rating(find_column(header, {"rating"})),
        time(find_column(header, {"timestamp"})),
        genres(find_column(header, {"genres", "genre"})) {}

  std::optional<size_t> user, item, rating, time, genres;
};

class Ids {
 public:
  int32_t of(const std::string& name) { return ids_.try_emplace(name, count() + 1).first->second; }
  int32_t count() const { return static_cast<int32_t>(ids_.size()); }

 private:
  std::unordered_map<std::string, int32_t> ids_;
};

void add_genres(std::string_view list, Ids& genres, std::vector<int32_t>& known) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find('|', start), list.size());
    const std::string name = trimmed(list.substr(start, end - start));
    if (name.empty()) continue;
    const int32_t id = genres.of(name);
    const auto place = std::ranges::lower_bound(known, id);
    if (place == known.end() || *place != id) known.insert(place, id);
  }
}

Ratings read_rows(Csv& csv, const Row& header) {
  const Columns columns(header);
  Ratings ratings;
  Ids users;
  Ids items;
  Ids genres;
  for (Row row = csv.next(); !row.empty(); row = csv.next()) {
    while (row.size() > header.size() && row.back().empty()) row.pop_back();
    if (row.size() > header.size())
      csv.fail(fmt::format("it has {} fields, but the header has {}", row.size(), header.size()));
    row.resize(header.size());
    const auto filled = [&](std::optional<size_t> column) -> const std::string& {
      if (row[*column].empty()) csv.fail(fmt::format("it has no {}", header[*column]));
      return row[*column];
    };
    ratings.all.push_back(
        {.user = users.of(filled(columns.user)),
         .item = items.of(filled(columns.item)),
         .stars = csv.number(filled(columns.rating), "a rating is a number such as 3.5"),
         .time = columns.time ? csv.number(filled(columns.time),
                                           "a timestamp is a number, such as seconds since 1970")
                              : 0});
    ratings.genres_of.resize(items.count() + 1);
    if (columns.genres)
      add_genres(row[*columns.genres], genres, ratings.genres_of[ratings.all.back().item]);
  }
  ratings.users = users.count();
  ratings.items = items.count();
  ratings.genres = genres.count();
  return ratings;
}

}  // namespace

Ratings read_ratings(const std::string& path) {
  constexpr int kMostTitleRows = 20;
  const std::string text = read_lines(path);
  for (const char separator : {',', ';', '\t', '|'}) {
    Csv csv(path, text, separator);
    for (int skipped = 0; skipped <= kMostTitleRows; ++skipped) {
      const Row header = csv.next();
      const Columns columns(header);
      if (columns.user && columns.item && columns.rating) return read_rows(csv, header);
    }
  }
  throw reel::Error(fmt::format(
      "'{}' has no header that names the columns user, item and rating, between commas, "
      "semicolons, tabs or bars; add a first line such as user,item,rating,timestamp",
      path));
}
