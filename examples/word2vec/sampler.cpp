#include "sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using reel::DType;
using reel::Tensor;

Sampler::Sampler(const Corpus& corpus, uint64_t seed) : corpus_(corpus), engine_(seed) {
  // At least 100, or a short text would lose nearly all of its words.
  const double frequent = std::max(100.0, 1e-4 * static_cast<double>(corpus.text.size()));
  for (int32_t id = 0; id < std::ssize(corpus.counts); ++id) {
    const auto count = static_cast<double>(corpus.counts[id]);
    chances_to_keep_.push_back(std::sqrt(frequent / count) + frequent / count);
    negatives_.insert(negatives_.end(), std::lround(std::pow(count, 0.75)), id);
  }
}

void Sampler::start_epoch() {
  kept_.clear();
  for (const int32_t id : corpus_.text) {
    const double chance = chances_to_keep_[id];
    if (chance >= 1 || static_cast<double>(engine_() >> 11) * 0x1p-53 < chance) kept_.push_back(id);
  }
  order_.resize(kept_.size());
  std::iota(order_.begin(), order_.end(), 0);
  for (size_t count = order_.size(); count > 1; --count)
    std::swap(order_[count - 1], order_[below(count)]);
}

Batch Sampler::next() {
  const int64_t samples = std::min<int64_t>(kBatchSize, std::ssize(order_));
  Batch batch{Tensor::empty({samples, 2 * kWindow}, DType::i64),
              Tensor::empty({samples, 1 + kNegatives}, DType::i64)};
  auto* context = batch.contexts.mutable_data<int64_t>();
  auto* candidate = batch.candidates.mutable_data<int64_t>();
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t center = order_.back();
    order_.pop_back();
    const int64_t reach = 1 + below(kWindow);  // So nearer words count more often.
    for (int64_t place = center - kWindow; place <= center + kWindow; ++place) {
      if (place == center) continue;
      const bool is_in =
          std::abs(place - center) <= reach && place >= 0 && place < std::ssize(kept_);
      *context++ = is_in ? kept_[place] : std::ssize(corpus_.words);
    }
    *candidate++ = kept_[center];
    for (int64_t i = 0; i < kNegatives; ++i) *candidate++ = negatives_[below(negatives_.size())];
  }
  return batch;
}
