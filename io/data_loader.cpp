#include <reel/io/data_loader.h>

#include <reel/base/internal/mutex.h>
#include <reel/io/internal/batches.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/loader_seeds.h>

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
  seed_ = draws_its_seed() ? std::make_shared<detail::LoaderSeed>(rank, count)
                           : std::make_shared<detail::LoaderSeed>(options.seed.value_or(0));
  if (!options.transform) return;
  // Every epoch calls the one object, whatever state it has.
  options_.transform =
      [transform = std::make_shared<decltype(options.transform)>(options.transform),
       mutex = std::make_shared<detail::Mutex>()](Batch batch, Generator& generator) {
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

bool DataLoader::draws_its_seed() const {
  return !options_.seed && (options_.shuffle || options_.transform);
}

DataLoader::Iterator DataLoader::begin() {
  const bool is_in_a_loop = has_begun_ && looped_ == this && !loop_.expired();
  // An iterator that is merely kept looks like a loop, but never moves between passes.
  if (is_in_a_loop && has_had_inner_pass_) given_up_ = loop_;
  if (is_in_a_loop && !has_had_inner_pass_) {
    // Its order follows from the loop's place, so a resumed run has the same.
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    Iterator inner(*this, seed_->value() + (samples_ * kOdd + ++inner_passes_) * kOdd, 0);
    inner.is_inner_ = true;
    return inner;
  }
  if (has_begun_) end_epoch();
  Iterator first(*this, seed_->value(), samples_);
  has_begun_ = true;
  loop_.reset();
  if (first.is_at_end()) end_epoch();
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
    // A file without a seed is from a loader whose seed was 0.
    const auto listed = std::make_shared<uint64_t>(state.is_loading() ? 0 : seed_->value());
    const uint64_t seed = state.holds("seed", draws_its_seed()) ? state.add("seed", *listed) : 0;
    state.on_load([this, listed, loaded = std::make_shared<detail::LoaderSeed>(seed)] {
      if (draws_its_seed()) seed_ = loaded;
    });
    state.on_load([this] {
      has_begun_ = false;
      ++loads_;
    });
  });
}

DataLoader::Iterator::Iterator(DataLoader& loader, uint64_t seed, int64_t first)
    : loader_(&loader),
      batches_(std::make_shared<detail::Batches>(Batch{loader.inputs_, loader.targets_},
                                                 loader.options_, seed, loader.epoch_, first)),
      epoch_(loader.epoch_),
      first_(first),
      loads_(loader.loads_) {}

DataLoader::Iterator& DataLoader::Iterator::operator=(Iterator other) {
  if (other.is_inner_ && other.loader_ == loader_ && is_the_loop()) {
    loader_->loop_.reset();
    return *this = loader_->begin();
  }
  loader_ = other.loader_;
  batches_ = std::move(other.batches_);
  epoch_ = other.epoch_;
  first_ = other.first_;
  loads_ = other.loads_;
  is_inner_ = other.is_inner_;
  return *this;
}

// One that has been left behind no longer speaks for the loader.
bool DataLoader::Iterator::is_current() const {
  return !is_inner_ && loader_->has_begun_ && loader_->epoch_ == epoch_ &&
         loader_->loads_ == loads_;
}

bool DataLoader::Iterator::operator==(End /*end*/) const {
  // A loop asks this before each batch, and a peek at the first batch does not.
  if (is_current()) {
    loader_->loop_ = batches_;
    loader_->looped_ = loader_;
    loader_->inner_passes_ = 0;
    loader_->has_had_inner_pass_ = false;
  }
  return is_at_end();
}

Batch DataLoader::Iterator::operator*() const {
  Batch batch = batches_->take(first_);
  if (is_current()) loader_->samples_ = loader_->batch_end(first_);
  return batch;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  if (!is_inner_ && loads_ != loader_->loads_) return *this = loader_->begin();
  if (loader_->given_up_.lock() == batches_) {
    fail(
        "DataLoader: several whole passes ran inside one batch of a loop over the same loader, and "
        "were taken "
        "for epochs; make a second DataLoader for them");
  }
  first_ = loader_->batch_end(first_);
  if (is_inner_ && is_at_end()) loader_->has_had_inner_pass_ = true;
  if (!is_current()) return *this;
  loader_->samples_ = first_;
  if (is_at_end()) loader_->end_epoch();
  return *this;
}

}  // namespace reel::io
