#include <reel/backend/cpu/worker.h>

#include <omp.h>
#include <sched.h>

#include <array>
#include <chrono>
#include <thread>
#include <vector>

#include <reel/backend/cpu/parallel.h>

namespace reel::detail {
namespace {

constinit std::array<Worker, Worker::kMost> workers;

// Longer than most gaps between the kernels of a step, since waking takes tens of microseconds.
constexpr std::chrono::milliseconds kStaysAwake{2};

// For about a microsecond. Then it gives way to any thread that wants this core.
bool spin_for(const auto& condition) {
  for (int i = 0; i < 64; ++i) {
    if (condition()) return true;
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#endif
  }
  std::this_thread::yield();
  return false;
}

// With OMP_PROC_BIND, OpenMP ties the first thread to one place, and a new thread inherits that.
void use_all_places() {
#ifdef __linux__
  cpu_set_t cores{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cores);
  }
  if (CPU_COUNT(&cores) > 0) sched_setaffinity(0, sizeof(cores), &cores);
#endif
}

}  // namespace

Worker* Worker::hire(int index) noexcept {
  Worker& worker = workers[index];
  if (!worker.change(State::free, State::hired)) return nullptr;
  if (worker.has_thread_ || worker.start()) return &worker;
  worker.state_.store(State::free, std::memory_order_release);
  return nullptr;
}

void Worker::offer(const Task& task, int64_t part) noexcept {
  task_ = &task;
  part_ = part;
  state_.store(State::offered, std::memory_order_release);
  ++offers_;
  offers_.notify_one();
}

void Worker::finish() noexcept {
  if (change(State::offered, State::hired)) (*task_)(part_);
  while (!spin_for([&] { return state_.load(std::memory_order_acquire) == State::hired; })) {
  }
  state_.store(State::free, std::memory_order_release);
}

bool Worker::start() noexcept {
  try {
    std::thread([this] { serve(); }).detach();
    has_thread_ = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others do its share.
  }
  return has_thread_;
}

bool Worker::change(State from, State to) noexcept {
  return state_.compare_exchange_strong(from, to, std::memory_order_acq_rel);
}

void Worker::serve() noexcept {
  using Clock = std::chrono::steady_clock;
  use_all_places();
  const SerialScope starts_no_others;
  for (;;) {
    const uint32_t seen = offers_;
    if (change(State::offered, State::busy)) {
      (*task_)(part_);
      state_.store(State::hired, std::memory_order_release);
    }
    const Clock::time_point bedtime = Clock::now() + kStaysAwake;
    while (!spin_for([&] { return offers_ != seen; })) {
      if (Clock::now() > bedtime) offers_.wait(seen);
    }
  }
}

}  // namespace reel::detail
