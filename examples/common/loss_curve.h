#pragma once

#include <reel/autograd/variable.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// The loss of each training step.
struct LossCurve {
  int64_t steps_per_epoch;
  std::vector<double> losses = {};
  /// Those of later steps, which a GPU may not have computed yet.
  std::vector<reel::Variable> unread = {};

  /// Waits for them, and moves them to `losses`, which is all that the functions below see.
  /// Returns their new place.
  std::span<double> read();

  double last_epochs_mean() const;

  /// Columns step, epoch and loss; the first two count from 1.
  std::string csv() const;
  /// A line chart, averaged over enough steps to leave at most 300 points.
  std::string svg() const;
};
