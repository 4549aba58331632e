#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// Ids count from 1, in the order in which the file first names them, so that 0 can be padding.
struct Rating {
  int32_t user, item;
  double stars, time;
};

struct Ratings {
  std::vector<Rating> all;
  int32_t users = 0, items = 0, genres = 0;
  /// Indexed by an item's id. They are those that any of its rows lists, in ascending order.
  std::vector<std::vector<int32_t>> genres_of;
};

/// From a CSV file such as this one, or the ratings.csv of a MovieLens download:
///
///     user,item,rating,timestamp,genres
///     ann,Vertigo,4.5,1260759144,Mystery|Thriller
///
/// The header names the columns in any order and case, and other columns are ignored.
///
/// - `user`, `userId` or `user_id` is any text. Spaces around it do not count, but case does.
/// - `item` or `movie`, also with `Id` or `_id`, is read likewise.
/// - `rating` is a number, with a decimal point or comma. For clicks of 0 or 1, give --liked 1.
/// - `timestamp` is an optional number, best in seconds. Without it, the ratings count as given in
///   a random order.
/// - `genres` or `genre` has optional names between bars. At most 16 of an item's are used.
///
/// An error names the place and the cause.
Ratings read_ratings(const std::string& path);
