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

/// From a CSV file, as docs/examples.md describes it. An error names the place and the cause.
Ratings read_ratings(const std::string& path);
