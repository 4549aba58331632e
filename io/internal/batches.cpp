#include <reel/io/internal/batches.h>

#include <algorithm>

#include <reel/backend/cpu/cores.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/internal/streams.h>
#include <reel/base/internal/fail.h>
#include <reel/io/data_loader.h>
#include <reel/io/item.h>

namespace reel::detail {
namespace {

// Runs the work without the lock, and returns what it throws.
std::exception_ptr attempt_unlocked(std::unique_lock<std::mutex>& lock, FunctionRef<void()> work) {
  std::exception_ptr error;
  lock.unlock();
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  return error;
}

}  // namespace

Generator BatchPlace::generator(int64_t sample) const {
  // Streams from the top down are apart from the shuffles', and each sample has 2^28 blocks.
  Generator result(0);
  result.set_words({seed, ~static_cast<uint64_t>(epoch), static_cast<uint64_t>(sample) << 28});
  return result;
}

template <class Result>
Batches<Result>::Batches(const LoaderPlan& plan, std::shared_ptr<const BatchSource<Result>> source,
                         uint64_t seed, int64_t epoch, int64_t first)
    : plan_(plan), source_(std::move(source)), seed_(seed), epoch_(epoch) {
  // Streams count from 1, because `seed(n)` draws the weights from stream 0 of the same key.
  if (plan.shuffle) order_ = Generator(seed, epoch + 1).randperm(plan.samples, Device::cpu());
  if (plan.workers == 0) return;
  ahead_ = std::make_unique<Ahead>();
  ahead_->next = first;
  const auto work = on_current_streams([this, &ahead = *ahead_] { work_ahead(ahead); });
  try {
    for (int i = 0; i < plan.workers; ++i) ahead_->threads.emplace_back(work);
  } catch (const std::exception& error) {
    stop();
    fail("{}: cannot start {} threads: {}", plan.name, plan.workers, error.what());
  }
}

template <class Result>
void Batches<Result>::stop() {
  if (!is_ahead()) {
    // Whatever the parent's threads were doing to it at the fork is left undone.
    [[maybe_unused]] const Ahead* abandoned = ahead_.release();
    return;
  }
  {
    const std::scoped_lock lock(ahead_->mutex);
    ahead_->is_ending = true;
  }
  ahead_->has_work.notify_all();
  for (std::thread& thread : ahead_->threads) thread.join();
  ahead_.reset();
}

template <class Result>
BatchPlace Batches<Result>::place_of(int64_t first) const {
  const int64_t size = (plan_.batch_end(first) - first) / plan_.shard.count;
  first += plan_.shard.rank * size;
  return {seed_, epoch_, order_, first, first + size};
}

template <class Result>
Result Batches<Result>::make(int64_t first) const {
  const BatchPlace place = place_of(first);
  const auto job = (*source_)(place);
  job->prepare(0, place.last - place.first);
  return job->finish();
}

// The slot with a part that nobody has begun, or null if there will be none.
template <class Result>
auto Batches<Result>::wait_for_work(Ahead& ahead, std::unique_lock<std::mutex>& lock) const
    -> Slot* {
  while (!ahead.is_ending) {
    if (!ahead.slots.empty() && ahead.slots.back().begun < ahead.slots.back().parts)
      return &ahead.slots.back();
    const BatchPlace place = place_of(ahead.next);
    if (place.first == place.last) break;
    if (std::ssize(ahead.slots) >= plan_.prefetch) {
      ahead.has_work.wait(lock);
      continue;
    }
    Slot& slot = ahead.slots.emplace_back(Slot{ahead.next, 1});
    ahead.next = plan_.batch_end(ahead.next);
    try {
      slot.job = (*source_)(place);
      slot.parts = std::min<int64_t>(plan_.workers, place.last - place.first);
    } catch (...) {
      slot.error = std::current_exception();
    }
  }
  return nullptr;
}

template <class Result>
void Batches<Result>::work_ahead(Ahead& ahead) const {
  use_all_cores_of_process();
  const SerialScope beside_the_training;
  std::unique_lock lock(ahead.mutex);
  while (Slot* slot = wait_for_work(ahead, lock)) {
    const int64_t part = slot->begun++;
    const BatchPlace place = place_of(slot->first);
    const auto start = [&](int64_t i) { return (place.last - place.first) * i / slot->parts; };
    // Parts begin in order, so one that has failed already comes before this one.
    if (!slot->error) {
      std::exception_ptr error =
          attempt_unlocked(lock, [&] { slot->job->prepare(start(part), start(part + 1)); });
      if (error && (!slot->error || part < slot->failed_part)) {
        slot->error = std::move(error);
        slot->failed_part = part;
      }
    }
    if (++slot->prepared < slot->parts) continue;
    if (!slot->error)
      slot->error =
          attempt_unlocked(lock, [&] { slot->batch = std::exchange(slot->job, {})->finish(); });
    slot->is_done = true;
    ahead.has_batch.notify_all();
  }
}

template <class Result>
Result Batches<Result>::take(int64_t first) {
  if (!is_ahead() || plan_.batch_end(first) == first) return make(first);
  Ahead& ahead = *ahead_;
  std::unique_lock lock(ahead.mutex);
  while ((ahead.slots.empty() ? ahead.next : ahead.slots.front().first) <= first) {
    if (ahead.slots.empty() || !ahead.slots.front().is_done) {
      ahead.has_batch.wait(lock);
      continue;
    }
    Slot slot = std::move(ahead.slots.front());
    ahead.slots.pop_front();
    ahead.has_work.notify_all();
    if (slot.first < first) continue;
    if (slot.error) std::rethrow_exception(slot.error);
    return std::move(slot.batch);
  }
  lock.unlock();
  return make(first);  // It has been taken before.
}

template class Batches<io::Batch>;
template class Batches<io::ItemBatch>;

}  // namespace reel::detail
