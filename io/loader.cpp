#include <reel/io/loader.h>

#include <reel/base/internal/fail.h>
#include <reel/io/data_loader.h>
#include <reel/io/internal/batches.h>
#include <reel/io/item.h>
#include <reel/tensor/internal/loader_seeds.h>

namespace reel::detail {

int64_t LoaderPlan::batch_end(int64_t first) const {
  const int64_t left = samples - first;
  if (left >= batch_size) return first + batch_size;
  return drop_last ? first : first + left - left % shard.count;
}

}  // namespace reel::detail

namespace reel::io {

using detail::fail;

template <class Result>
Loader<Result>::Loader(const detail::LoaderPlan& plan, detail::BatchSource<Result> source)
    : plan_(plan), source_(std::make_shared<detail::BatchSource<Result>>(std::move(source))) {
  if (plan.batch_size < 1)
    fail("{}: batch_size is {}; it must be positive", plan.name, plan.batch_size);
  if (plan.drop_last && plan.samples > 0 && plan.samples < plan.batch_size) {
    fail("{}: batch_size is {} for {} samples, so drop_last would leave no batch", plan.name,
         plan.batch_size, plan.samples);
  }
  const auto [rank, count] = plan.shard;
  if (rank < 0 || rank >= count) {
    fail("{}: the shard is {} of {}; its rank must be from 0 to one less than the count", plan.name,
         rank, count);
  }
  if (plan.batch_size % count != 0) {
    fail("{}: batch_size is {}, which {} shards cannot share equally; use a multiple of {}",
         plan.name, plan.batch_size, count, count);
  }
  if (plan.samples > 0 && plan.samples < count)
    fail("{}: {} shards have {} samples; each shard needs one at least", plan.name, count,
         plan.samples);
  seed_ = plan.draws_its_seed ? std::make_shared<detail::LoaderSeed>(rank, count)
                              : std::make_shared<detail::LoaderSeed>(plan.seed.value_or(0));
}

template <class Result>
int64_t Loader<Result>::size() const {
  const bool has_remainder =
      !plan_.drop_last && plan_.samples % plan_.batch_size >= plan_.shard.count;
  return plan_.samples / plan_.batch_size + (has_remainder ? 1 : 0);
}

template <class Result>
auto Loader<Result>::begin() -> Iterator {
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

template <class Result>
void Loader<Result>::end_epoch() {
  if (!has_begun_ && samples_ == 0) return;
  ++epoch_;
  samples_ = 0;
  has_begun_ = false;
}

template <class Result>
void Loader<Result>::list_state(State& state) {
  state.add_whole("", [&] {
    state.add_count("epoch", epoch_);
    state.add("position", samples_, 0, plan_.samples);
    // A file without a seed is from a loader whose seed was 0.
    const auto listed = std::make_shared<uint64_t>(state.is_loading() ? 0 : seed_->value());
    const uint64_t seed =
        state.holds("seed", plan_.draws_its_seed) ? state.add("seed", *listed) : 0;
    state.on_load([this, listed, loaded = std::make_shared<detail::LoaderSeed>(seed)] {
      if (plan_.draws_its_seed) seed_ = loaded;
    });
    state.on_load([this] {
      has_begun_ = false;
      ++loads_;
    });
  });
}

template <class Result>
Loader<Result>::Iterator::Iterator(Loader& loader, uint64_t seed, int64_t first)
    : loader_(&loader),
      batches_(std::make_shared<detail::Batches<Result>>(loader.plan_, loader.source_, seed,
                                                         loader.epoch_, first)),
      epoch_(loader.epoch_),
      first_(first),
      loads_(loader.loads_) {
  loader.passes_.add(batches_);
}

template <class Result>
auto Loader<Result>::Iterator::operator=(Iterator other) -> Iterator& {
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
template <class Result>
bool Loader<Result>::Iterator::is_current() const {
  return !is_inner_ && loader_->has_begun_ && loader_->epoch_ == epoch_ &&
         loader_->loads_ == loads_;
}

template <class Result>
bool Loader<Result>::Iterator::operator==(End /*end*/) const {
  // A loop asks this before each batch, and a peek at the first batch does not.
  if (is_current()) {
    loader_->loop_ = batches_;
    loader_->looped_ = loader_;
    loader_->inner_passes_ = 0;
    loader_->has_had_inner_pass_ = false;
  }
  return is_at_end();
}

template <class Result>
Result Loader<Result>::Iterator::operator*() const {
  Result batch = batches_->take(first_);
  if (is_current()) loader_->samples_ = loader_->plan_.batch_end(first_);
  return batch;
}

template <class Result>
auto Loader<Result>::Iterator::operator++() -> Iterator& {
  if (!is_inner_ && loads_ != loader_->loads_) return *this = loader_->begin();
  if (loader_->given_up_.lock() == batches_) {
    fail(
        "{0}: several whole passes ran inside one batch of a loop over the same loader, and were "
        "taken for epochs; make a second {0} for them",
        loader_->plan_.name);
  }
  first_ = loader_->plan_.batch_end(first_);
  if (is_inner_ && is_at_end()) loader_->has_had_inner_pass_ = true;
  if (!is_current()) return *this;
  loader_->samples_ = first_;
  if (is_at_end()) loader_->end_epoch();
  return *this;
}

template <class Result>
auto Loader<Result>::Passes::operator=(const Passes& other) -> Passes& {
  if (this != &other) stop();
  return *this;
}

template <class Result>
void Loader<Result>::Passes::add(const std::shared_ptr<detail::Batches<Result>>& batches) {
  std::erase_if(begun_, [](const auto& pass) { return pass.expired(); });
  begun_.push_back(batches);
}

template <class Result>
void Loader<Result>::Passes::stop() {
  for (const auto& pass : begun_) {
    if (const auto batches = pass.lock()) batches->stop();
  }
}

template class Loader<Batch>;
template class Loader<ItemBatch>;

}  // namespace reel::io
