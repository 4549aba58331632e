// A GPU's memory, cached by stream: work on one stream runs in order, so a buffer can be handed out
// again there while earlier work still uses it.

#include <cstdlib>
#include <string_view>
#include <unordered_map>

#include <reel/backend/cuda/per_device.h>
#include <reel/backend/cuda/runtime.h>
#include <reel/backend/cuda/staging.h>
#include <reel/backend/internal/buffer_cache.h>
#include <reel/base/error.h>
#include <reel/base/internal/mutex.h>

namespace reel::detail::gpu {
namespace {

void* allocate_on_current_device(size_t bytes) {
  void* buffer = nullptr;
  const cudaError_t status = cudaMalloc(&buffer, bytes);
  if (status != cudaErrorMemoryAllocation) check(status, "cudaMalloc");
  if (status == cudaSuccess) return buffer;
  cudaGetLastError();
  return nullptr;
}

// It waits for the device. What makes it fail also fails the next call that is checked.
void release(void* buffer) { cudaFree(buffer); }

// Tools that look for stray accesses need each buffer to be an allocation of its own.
bool is_cache_wanted() {
  const char* setting = std::getenv("REEL_CUDA_CACHE");
  return setting == nullptr || std::string_view(setting) != "0";
}

class DeviceMemory {
 public:
  explicit DeviceMemory(Device device)
      : device_(device), cache_({allocate_on_current_device, release}, is_cache_wanted(), device) {
    cache_.set_limit(SIZE_MAX);
  }

  void* allocate(size_t bytes) {
    const Queue& queue = Queue::current(device_);
    queue.use();
    void* buffer = cache_.allocate(std::max<size_t>(bytes, 1), &queue);
    if (&queue == &default_queue_) return buffer;
    const std::scoped_lock lock(mutex_);
    homes_.emplace(buffer, &queue);
    return buffer;
  }

  void free(void* buffer, size_t bytes) noexcept {
    const Queue& home = take_home_of(buffer);
    try {
      home.follow(Queue::current(device_));
    } catch (const Error&) {
      return;  // The device has failed, and so will the next call. The buffer is not reused.
    }
    cache_.free(buffer, std::max<size_t>(bytes, 1), &home);
  }

  BufferCache& cache() { return cache_; }

 private:
  const Queue& take_home_of(void* buffer) {
    const std::scoped_lock lock(mutex_);
    const auto found = homes_.extract(buffer);
    return found ? *found.mapped() : default_queue_;
  }

  Device device_;
  const Queue& default_queue_ = Queue::default_for(device_);
  BufferCache cache_;
  Mutex mutex_;
  std::unordered_map<void*, const Queue*> homes_;  // Of the buffers of other queues than that.
};

using Memories = PerDevice<DeviceMemory>;

}  // namespace

void* allocate(Device device, size_t bytes) { return Memories::at(device).allocate(bytes); }

// NOLINTNEXTLINE(bugprone-exception-escape): the device has been set up, since it gave the buffer.
void free(Device device, void* buffer, size_t bytes) noexcept {
  Memories::at(device).free(buffer, bytes);
}

BufferCache& cache_of(Device device) { return Memories::at(device).cache(); }

void empty_caches() {
  for (DeviceMemory* memory : Memories::in_use()) memory->cache().clear();
  Staged::empty_cache();
}

}  // namespace reel::detail::gpu
