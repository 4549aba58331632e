#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <vector>

/// The area under the ROC curve: the chance that a sample whose label is 1 scores above one whose
/// label is 0, where a tie counts as half. It is NaN if a score is, or without both labels.
inline double auc(const std::vector<float>& scores, const std::vector<float>& labels) {
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); }))
    return std::numeric_limits<double>::quiet_NaN();
  struct Counts {
    double ones = 0, zeros = 0;
  };
  std::map<float, Counts> by_score;
  for (size_t i = 0; i < scores.size(); ++i) {
    Counts& tied = by_score[scores[i]];
    ++(labels[i] == 1 ? tied.ones : tied.zeros);
  }
  Counts below;
  double wins = 0;
  for (const auto& [score, tied] : by_score) {
    wins += tied.ones * (below.zeros + tied.zeros / 2);
    below.ones += tied.ones;
    below.zeros += tied.zeros;
  }
  return wins / (below.ones * below.zeros);
}
