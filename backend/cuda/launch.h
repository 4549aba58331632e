#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstring>

#include <reel/backend/cuda/launch_plan.h>
#include <reel/backend/cuda/runtime.h>

// A kernel is a lambda that takes one item, on one thread or on a team of them:
//
//   for_each(device, count, [=] __device__(int64_t i) { y[i] = 2 * x[i]; });
//
// nvcc wants such a lambda in a function that has a name and a stated return type, and not inside a
// generic lambda.
namespace reel::detail::gpu {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;
/// On one multiprocessor. Unless told this, ptxas spills registers to make room for more.
inline constexpr int kLeastBlocks = 1;

/// The threads that share an item. All of them must make the same calls to `reduce`.
struct Team {
  int rank, size;

  /// Calls `body(i)` for this thread's share of [0, count).
  template <class Body>
  __device__ void share(int64_t count, const Body& body) const {
    for (int64_t i = rank; i < count; i += size) body(i);
  }

  /// Each thread gets the combination of all their values. `combine` is commutative, so they get
  /// the same bits.
  template <class Value, class Combine>
  __device__ Value reduce(Value value, const Combine& combine) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a Value may be one word.
    constexpr size_t kWords = sizeof(Value) / sizeof(unsigned);
    static_assert(kWords * sizeof(unsigned) == sizeof(Value));
    using Words = std::array<unsigned, kWords>;
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      auto words = with_same_bits<Words>(value);
      for (unsigned& word : words) word = __shfl_xor_sync(kWholeWarp, word, distance);
      value = combine(value, with_same_bits<Value>(words));
    }
    if (size == kWarp) return value;
    __shared__ Words of_warps[kMostThreads / kWarp];  // NOLINT(modernize-avoid-c-arrays)
    if (rank % kWarp == 0) of_warps[rank / kWarp] = with_same_bits<Words>(value);
    __syncthreads();
    value = with_same_bits<Value>(of_warps[0]);
    for (int warp = 1; warp < size / kWarp; ++warp)
      value = combine(value, with_same_bits<Value>(of_warps[warp]));
    __syncthreads();  // Before the next call writes there.
    return value;
  }

  /// Of `term(i)` over [0, count). Each thread sums in blocks, so that a long sum stays accurate.
  template <class Term>
  __device__ auto sum(int64_t count, const Term& term) const {
    using Value = decltype(term(count));
    const int64_t block = int64_t{64} * size;
    Value total{};
    for (int64_t first = 0; first < count; first += block) {
      Value part{};
      share(count - first < block ? count - first : block,
            [&](int64_t i) { part = part + term(first + i); });
      total = total + part;
    }
    return reduce(total, [](const Value& a, const Value& b) { return a + b; });
  }

 private:
  template <class To, class From>
  __device__ static To with_same_bits(const From& from) {
    To to;
    memcpy(static_cast<void*>(&to), &from, sizeof(To));
    return to;
  }
};

template <class Body>
__global__ void __launch_bounds__(kMostThreads, kLeastBlocks)
    run_threads(int64_t count, const __grid_constant__ Body body) {
  const int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (item < count) body(item);
}

template <class Body>
__global__ void __launch_bounds__(kMostThreads, kLeastBlocks)
    run_teams(int64_t count, const __grid_constant__ Body body) {
  const int64_t item = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (item < count) body(item, Team{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)});
}

template <class Body>
void launch(void (*kernel)(int64_t, Body), Device device, const LaunchPlan& plan, int64_t count,
            const Body& body) {
  static_assert(sizeof(Body) <= 4000, "a kernel's arguments take at most 4 KiB");
  if (count == 0) return;
  const cudaLaunchConfig_t config = configure(device, plan);
  start_work("launching a kernel",
             [&] { return cudaLaunchKernelEx(&config, kernel, count, body); });
}

/// `body(item)` for each item in [0, count).
template <class Body>
void for_each(Device device, int64_t count, const Body& body) {
  launch<Body>(run_threads<Body>, device, plan_threads(count), count, body);
}

/// `body(item, team)`, with teams that suit items of `length` elements.
template <class Body>
void for_each_team(Device device, int64_t count, int64_t length, const Body& body) {
  launch<Body>(run_teams<Body>, device, plan_teams(count, length), count, body);
}

}  // namespace reel::detail::gpu
