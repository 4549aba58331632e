#include <reel/base/pool.h>

#include <cstdlib>
#include <utility>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/loaded_function.h>

#ifdef __ELF__
// Non-null when the program is linked with that sanitizer, whether or not Reel was built with it.
// A lookup by name would miss one that is linked statically, which none is on macOS.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_init();
extern "C" [[gnu::weak]] void __tsan_init();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#endif

namespace reel::detail {

constinit thread_local ThreadPools thread_pools{};

namespace {

constexpr size_t kMostLinesPerThread = cache_lines(size_t{128} << 20);

constinit thread_local bool thread_is_exiting = false;

struct DrainAtExit {
  ~DrainAtExit() {
    thread_is_exiting = true;
    drain_thread_pools();
  }
};

}  // namespace

bool memory_is_reused() noexcept {
#ifdef __ELF__
  return __asan_init == nullptr && __tsan_init == nullptr;
#else
  static const bool is_reused = loaded_function<void()>("__asan_init") == nullptr &&
                                loaded_function<void()>("__tsan_init") == nullptr;
  return is_reused;
#endif
}

void drain_thread_pools() noexcept {
  for (FreeBlock*& head : thread_pools.free_lists) {
    while (head != nullptr) std::free(std::exchange(head, head->next));
  }
  thread_pools.room = 0;
}

void* allocate_fresh_block(size_t bytes) {
  const size_t size = memory_is_reused() ? cache_lines(bytes) * kAlignment : bytes;
  void* block = nullptr;
  if (posix_memalign(&block, kAlignment, size) != 0) {
    fail("out of memory: could not allocate {} bytes", size);
  }
  return block;
}

// Reached by a thread's first free, and when its pools are full. Starting afresh then keeps sizes
// that are no longer in use from holding all the room.
void free_block_without_room(void* block, size_t bytes) noexcept {
  if (thread_is_exiting || !memory_is_reused()) return std::free(block);
  thread_local const DrainAtExit drain_at_exit;
  drain_thread_pools();
  thread_pools.room = kMostLinesPerThread;
  free_block(block, bytes);
}

}  // namespace reel::detail
