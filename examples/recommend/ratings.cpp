#include "ratings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reel/base/error.h>
#include <reel/data/csv.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace {

using Names = std::vector<std::string_view>;

// Only the letters of a name count, so "user_id" is "userId".
std::optional<std::string> find_column(const reel::data::Table& table, const Names& names) {
  for (const std::string_view name : names) {
    for (const std::string& column : table.columns()) {
      std::string letters;
      for (const unsigned char letter : column) {
        if (std::isalnum(letter) != 0) letters += static_cast<char>(std::tolower(letter));
      }
      if (letters == name) return column;
    }
  }
  return std::nullopt;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

class Ids {
 public:
  int32_t of(std::string_view name) {
    return ids_.try_emplace(std::string(name), count() + 1).first->second;
  }
  int32_t count() const { return static_cast<int32_t>(ids_.size()); }

 private:
  std::unordered_map<std::string, int32_t> ids_;
};

void add_genres(std::string_view list, Ids& genres, std::vector<int32_t>& known) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find('|', start), list.size());
    const std::string_view name = trimmed(list.substr(start, end - start));
    if (name.empty()) continue;
    const int32_t id = genres.of(name);
    const auto place = std::ranges::lower_bound(known, id);
    if (place == known.end() || *place != id) known.insert(place, id);
  }
}

}  // namespace

Ratings read_ratings(const std::string& path) {
  const reel::data::Table table = reel::data::read_csv(path);
  const auto required = [&](const Names& names) {
    if (const auto column = find_column(table, names)) return *column;
    throw reel::Error(fmt::format(
        "'{}' has no column named {}, but only {}; give it a header such as user,item,rating", path,
        fmt::join(names, " or "), fmt::join(table.columns(), ", ")));
  };
  Ratings ratings{.all = std::vector<Rating>(table.rows())};
  const auto take_ids = [&](const std::string& column, int32_t Rating::* field) {
    Ids ids;
    const std::vector<std::string> cells = table.text(column);
    for (size_t row = 0; row < cells.size(); ++row) {
      const std::string_view name = trimmed(cells[row]);
      if (name.empty())
        throw reel::Error(fmt::format("'{}': rating {} has no {}", path, row + 1, column));
      ratings.all[row].*field = ids.of(name);
    }
    return ids.count();
  };
  const auto take_numbers = [&](const std::string& column, double Rating::* field) {
    const auto values = table.numbers({column}, {.dtype = reel::DType::f64}).to_vector<double>();
    for (size_t row = 0; row < values.size(); ++row) {
      if (std::isinf(values[row]))
        throw reel::Error(fmt::format("'{}': rating {} has an infinite {}", path, row + 1, column));
      ratings.all[row].*field = values[row];
    }
  };

  ratings.users = take_ids(required({"userid", "user"}), &Rating::user);
  ratings.items = take_ids(required({"itemid", "movieid", "item", "movie"}), &Rating::item);
  take_numbers(required({"rating"}), &Rating::stars);
  if (const auto column = find_column(table, {"timestamp"})) take_numbers(*column, &Rating::time);

  ratings.genres_of.resize(ratings.items + 1);
  if (const auto column = find_column(table, {"genres", "genre"})) {
    Ids genres;
    const std::vector<std::string> lists = table.text(*column);
    for (size_t row = 0; row < lists.size(); ++row)
      add_genres(lists[row], genres, ratings.genres_of[ratings.all[row].item]);
    ratings.genres = genres.count();
  }
  return ratings;
}
