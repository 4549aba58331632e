#pragma once

#include <cstddef>
#include <vector>

#include <reel/backend/memory.h>

// Temporaries of a training step. They come from the pools, so a warm step never calls malloc.
namespace reel::detail {

template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(const ScratchAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_host(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) noexcept {
    free_host(static_cast<void*>(memory), count * sizeof(T));
  }
  bool operator==(const ScratchAllocator&) const = default;
};

template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

/// A positive number of uninitialized, aligned numbers.
template <class T>
class ScratchArray {
 public:
  explicit ScratchArray(int64_t count)
      : count_(static_cast<size_t>(count)), data_(ScratchAllocator<T>().allocate(count_)) {}
  ScratchArray(const ScratchArray&) = delete;
  ScratchArray& operator=(const ScratchArray&) = delete;
  ~ScratchArray() { ScratchAllocator<T>().deallocate(data_, count_); }

  T* data() const { return data_; }

 private:
  size_t count_;
  T* data_;
};

}  // namespace reel::detail
