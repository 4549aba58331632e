#include <reel/io/data_loader.h>

#include <mutex>

#include <reel/io/internal/batches.h>
#include <reel/tensor/internal/checks.h>

namespace reel::io {

using detail::fail;

DataLoader::DataLoader(Tensor inputs, Tensor targets, const LoaderOptions& options)
    : inputs_(std::move(inputs)), targets_(std::move(targets)), options_(options) {
  detail::require_defined("DataLoader", inputs_, "the tensor of inputs");
  if (inputs_.rank() == 0)
    fail("DataLoader: the inputs have shape []; they need an axis of samples");
  if (targets_.defined() && (targets_.rank() == 0 || targets_.shape()[0] != inputs_.shape()[0])) {
    fail("DataLoader: the inputs are {} and the targets {}; their first sizes must be equal",
         inputs_.shape(), targets_.shape());
  }
  if (options.batch_size < 1)
    fail("DataLoader: batch_size is {}; it must be positive", options.batch_size);
  const int64_t samples = inputs_.shape()[0];
  if (options.drop_last && samples > 0 && samples < options.batch_size) {
    fail("DataLoader: batch_size is {} for {} samples, so drop_last would leave no batch",
         options.batch_size, samples);
  }
  if (options.prefetch < 0)
    fail("DataLoader: prefetch is {}; it must not be negative", options.prefetch);
  const auto [rank, count] = options.shard;
  if (rank < 0 || rank >= count)
    fail("DataLoader: the shard is {} of {}; its rank must be from 0 to one less than the count",
         rank, count);
  if (options.batch_size % count != 0) {
    fail("DataLoader: batch_size is {}, which {} shards cannot share equally; use a multiple of {}",
         options.batch_size, count, count);
  }
  if (samples > 0 && samples < count)
    fail("DataLoader: {} shards have {} samples; each shard needs one at least", count, samples);
  if (!options.transform) return;
  // Every epoch calls the one object, whatever state it has.
  options_.transform = [transform =
                            std::make_shared<decltype(options.transform)>(options.transform),
                        mutex = std::make_shared<std::mutex>()](Batch batch, Generator& generator) {
    const std::scoped_lock lock(*mutex);
    return (*transform)(std::move(batch), generator);
  };
}

int64_t DataLoader::size() const {
  const int64_t samples = inputs_.shape()[0];
  const bool has_remainder =
      !options_.drop_last && samples % options_.batch_size >= options_.shard.count;
  return samples / options_.batch_size + (has_remainder ? 1 : 0);
}

int64_t DataLoader::batch_end(int64_t first) const {
  return detail::batch_end(first, inputs_.shape()[0], options_);
}

DataLoader::Iterator DataLoader::begin() {
  if (has_begun_) end_epoch();
  Iterator first(*this, std::make_shared<detail::Batches>(Batch{inputs_, targets_}, options_,
                                                          epoch_, samples_));
  has_begun_ = true;
  if (first == end()) end_epoch();
  return first;
}

void DataLoader::end_epoch() {
  if (!has_begun_ && samples_ == 0) return;
  ++epoch_;
  samples_ = 0;
  has_begun_ = false;
}

void DataLoader::list_state(State& state) {
  state.add_whole("", [&] {
    state.add_count("epoch", epoch_);
    state.add("position", samples_, 0, inputs_.shape()[0]);
    state.on_load([this] {
      has_begun_ = false;
      ++loads_;
    });
  });
}

// An outer loop over the same loader is at an older epoch, and no longer speaks for it.
bool DataLoader::Iterator::is_current() const {
  return loader_->has_begun_ && loader_->epoch_ == epoch_ && loader_->loads_ == loads_;
}

Batch DataLoader::Iterator::operator*() const {
  Batch batch = batches_->take(first_);
  if (is_current()) loader_->samples_ = loader_->batch_end(first_);
  return batch;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  if (loads_ != loader_->loads_) return *this = loader_->begin();
  first_ = loader_->batch_end(first_);
  if (!is_current()) return *this;
  loader_->samples_ = first_;
  if (*this == end()) loader_->end_epoch();
  return *this;
}

}  // namespace reel::io
