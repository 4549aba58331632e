#include <reel/backend/cpu/kernel_thread.h>

#include <pthread.h>

#include <array>
#include <chrono>
#include <thread>

#include <reel/backend/cpu/cores.h>
#include <reel/backend/cpu/float_mode.h>
#include <reel/backend/cpu/parallel.h>

namespace reel::detail {
namespace {

constinit std::array<KernelThread, kMostCpuThreads - 1> workers;

// Longer than most gaps between the kernels of a step, since waking takes tens of microseconds.
constexpr std::chrono::milliseconds kStaysAwake{2};

// For about a microsecond. Then it gives way to any thread that wants this core.
bool spin_for(const auto& condition) {
  for (int i = 0; i < 64; ++i) {
    if (condition()) return true;
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // It takes about as long as x86's pause, where `yield` takes no time.
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

KernelThread* KernelThread::hire(int index) noexcept {
  KernelThread& worker = workers[index];
  if (!worker.change(State::free, State::hired)) return nullptr;
  if (worker.has_thread_ || worker.start()) return &worker;
  worker.state_.store(State::free, std::memory_order_release);
  return nullptr;
}

void KernelThread::offer(const Task& task, int64_t part) noexcept {
  task_ = &task;
  part_ = part;
  float_mode_ = float_mode();
  owners_core_.store(current_core(), std::memory_order_relaxed);
  state_.store(State::offered, std::memory_order_release);
  ++offers_;
  offers_.notify_one();
}

void KernelThread::finish() noexcept {
  if (change(State::offered, State::hired)) (*task_)(part_);
  while (!spin_for([&] { return state_.load(std::memory_order_acquire) == State::hired; })) {
  }
  state_.store(State::free, std::memory_order_release);
}

bool KernelThread::start() noexcept {
  // Kernels keep buffers of several hundred KiB on the stack, and a std::thread on macOS has 512.
  constexpr size_t kLeastStackBytes = size_t{2} << 20;
  pthread_attr_t settings;
  if (pthread_attr_init(&settings) != 0) return false;
  size_t stack_bytes = 0;
  pthread_attr_getstacksize(&settings, &stack_bytes);
  if (stack_bytes < kLeastStackBytes) pthread_attr_setstacksize(&settings, kLeastStackBytes);
  pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
  const auto run = [](void* worker) -> void* {
    static_cast<KernelThread*>(worker)->serve();
    return nullptr;
  };
  pthread_t thread{};
  has_thread_ = pthread_create(&thread, &settings, run, this) == 0;
  pthread_attr_destroy(&settings);
  return has_thread_;  // Without it, the others do its share.
}

bool KernelThread::change(State from, State to) noexcept {
  return state_.compare_exchange_strong(from, to, std::memory_order_acq_rel);
}

void KernelThread::serve() noexcept {
  using Clock = std::chrono::steady_clock;
  use_all_cores_of_process();
  const SerialScope starts_no_others;
  Clock::time_point last_move;
  for (;;) {
    // The system may wake it on its owner's core, and leave it there beside an idle one.
    const int core = current_core();
    if (core == owners_core_.load(std::memory_order_relaxed) &&
        Clock::now() > last_move + kStaysAwake) {
      leave_core(core);
      last_move = Clock::now();
    }
    const uint32_t seen = offers_;
    if (change(State::offered, State::busy)) {
      set_float_mode(float_mode_);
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
