#include <reel/backend/memory.h>

#include <sys/mman.h>

#include <cstdlib>

#include <reel/backend/internal/buffer_cache.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace detail {
namespace {

void* allocate_from_system(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* buffer = nullptr;
  if (posix_memalign(&buffer, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(buffer, bytes, MADV_HUGEPAGE);  // Only advice: a refusal changes nothing.
#endif
  return buffer;
}

// Never destroyed, because tensors in static variables are freed after it would be.
BufferCache& host_cache() {
  static auto* const cache = new BufferCache({allocate_from_system, std::free}, memory_is_reused());
  return *cache;
}

}  // namespace

void* allocate_buffer(Device device, size_t bytes) {
  if (!device.is_cpu())
    fail("{} is not available: this build of Reel runs on the CPU only", device);
  return host_cache().allocate(bytes);
}

void free_buffer(Device /*device*/, void* buffer, size_t bytes) noexcept {
  host_cache().free(buffer, bytes);
}

}  // namespace detail

MemoryStats memory_stats() { return detail::host_cache().stats(); }

void reset_peak_memory() { detail::host_cache().reset_peak(); }

void set_cache_limit(size_t bytes) { detail::host_cache().set_limit(bytes); }

void empty_cache() {
  detail::host_cache().clear();
  detail::drain_thread_pools();
}

}  // namespace reel
