#pragma once

#include <reel/io/data_loader.h>

#include <array>
#include <cstdint>
#include <vector>

#include "ratings.h"

/// A sample's bag of ids for one table, padded with 0.
struct Field {
  const char* name;
  int64_t height, length;
};

/// The ratings as the model sees them. A sample's features come from training ratings that were
/// given before it, so they hold neither its own label nor any that is held out.
struct Samples {
  /// Of the user and of the item: the mean rating, the share of likes, and the count. Then the mean
  /// of the user's latest few ratings, and how recent those are.
  static constexpr int64_t kNumbers = 8;

  /// A rating of at least `liked` has the label 1. The same tenth is held out on every run. Throws
  /// unless both parts have both labels.
  Samples(const Ratings& ratings, double liked);

  /// The user, the item, its genres, and the items that the user last liked and last did not.
  std::array<Field, 5> fields;
  /// The inputs are the fields side by side. The targets are `kNumbers` features and then the
  /// label.
  reel::io::Batch training, held_out;
  /// Scores for the held-out samples that ignore taste: a bias for the user plus one for the item,
  /// fitted to the training labels by ridge regression.
  std::vector<float> baseline;
};
