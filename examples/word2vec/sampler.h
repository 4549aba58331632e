#pragma once

#include <reel/tensor/tensor.h>

#include <random>
#include <vector>

#include "corpus.h"

struct Batch {
  reel::Tensor contexts;  ///< [samples, 2 kWindow]: the words around each, or one past the last id.
  reel::Tensor candidates;  ///< [samples, 1 + kNegatives]: the word itself, and then random ones.
};

/// Draws training samples as Mikolov and others did (2013): frequent words are mostly skipped, and
/// negatives come from the counts to the power 3/4.
class Sampler {
 public:
  static constexpr int64_t kWindow = 5, kNegatives = 5, kBatchSize = 1024;

  Sampler(const Corpus& corpus, uint64_t seed);

  void start_epoch();
  bool has_next() const { return !order_.empty(); }
  Batch next();

 private:
  // The standard fixes the engine's output, unlike that of the distributions.
  int64_t below(size_t count) { return static_cast<int64_t>(engine_() % count); }

  const Corpus& corpus_;
  std::mt19937_64 engine_;
  std::vector<double> chances_to_keep_;
  std::vector<int32_t> negatives_;  // Each word, as often as it is to be drawn.
  std::vector<int32_t> kept_;
  std::vector<int64_t> order_;  // The places in `kept_` that this epoch has yet to use.
};
