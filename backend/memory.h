#pragma once

#include <cstddef>

#include <reel/backend/device.h>
#include <reel/base/pool.h>

// Freed memory is kept for reuse: small blocks by each thread, up to 128 MiB, and larger buffers in
// one cache for each device. In a program that is linked with the address or thread sanitizer, no
// CPU memory is kept, so that the sanitizer sees every free.
namespace reel {

/// Counts of a device's buffers. On the CPU they leave out those of the per-thread pools, which
/// take up to about 4 KiB.
struct MemoryStats {
  size_t in_use_bytes;  ///< Allocated, and not yet freed.
  size_t cached_bytes;  ///< Freed, and kept for reuse.
  size_t peak_bytes;    ///< The most in use at once since `reset_peak_memory`.
};
/// For all threads together. Throws for a device that is not there.
MemoryStats memory_stats(Device device = current_device());
/// Starts the peak again from what is in use now.
void reset_peak_memory(Device device = current_device());

/// Caps the freed memory that is kept for reuse. The default is 1 GiB on the CPU. A GPU has no cap
/// at first, since giving memory back to it makes the host wait.
void set_cache_limit(size_t bytes, Device device = current_device());

/// Returns all devices' cached buffers, and the calling thread's pooled blocks, to the system.
void empty_cache();

namespace detail {

/// Uninitialized and aligned to `kAlignment`. Throws when the device or the memory is not there.
void* allocate_buffer(Device device, size_t bytes);
void free_buffer(Device device, void* buffer, size_t bytes) noexcept;

/// Host memory of any positive size, from the pool or the cache.
inline void* allocate_host(size_t bytes) {
  return bytes <= kMaxPooledBytes ? allocate_block(bytes) : allocate_buffer(Device::cpu(), bytes);
}

inline void free_host(void* memory, size_t bytes) noexcept {
  if (bytes <= kMaxPooledBytes) return free_block(memory, bytes);
  free_buffer(Device::cpu(), memory, bytes);
}

/// A base that routes `new` and `delete` through `allocate_host`.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its match is the sized form below.
  static void* operator new(size_t bytes) { return allocate_host(bytes); }
  static void operator delete(void* memory, size_t bytes) noexcept { free_host(memory, bytes); }
};

}  // namespace detail
}  // namespace reel
