#pragma once

#include <atomic>
#include <cstdint>

#include <reel/base/function_ref.h>
#include <reel/base/pool.h>

namespace reel::detail {

/// The most that a kernel runs on: its caller, and all of the process's workers.
inline constexpr int kMostCpuThreads = 1024;

/// A thread that helps whoever has hired it. A task is only offered to it, and its owner takes back
/// one that it has not begun. So a worker without a core delays nobody, where a team of OpenMP
/// waits for all its members: for milliseconds a kernel, on a busy machine.
class alignas(kAlignment) KernelThread {
 public:
  using Task = FunctionRef<void(int64_t)>;

  /// Null if it has another owner, or the system refuses a thread. Each starts when it is first
  /// hired, and never ends.
  static KernelThread* hire(int index) noexcept;

  /// `task(part)` must not throw, and the task must last until `finish`.
  void offer(const Task& task, int64_t part) noexcept;
  /// Returns when the part is done, by this thread if need be, and lets the worker go.
  void finish() noexcept;

  KernelThread* next = nullptr;  ///< For its owner's list.

 private:
  enum class State : uint8_t { free, hired, offered, busy };

  bool start() noexcept;
  bool change(State from, State to) noexcept;
  [[noreturn]] void serve() noexcept;

  std::atomic<State> state_ = State::free;
  std::atomic<uint32_t> offers_ = 0;  // What it sleeps on.
  std::atomic<int> owners_core_ = 0;
  bool has_thread_ = false;
  const Task* task_ = nullptr;
  int64_t part_ = 0;
  uint64_t float_mode_ = 0;  // The owner's, or the bits would depend on who runs a part.
};

}  // namespace reel::detail
