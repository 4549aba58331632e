#pragma once

#include <array>
#include <cstddef>

// Per-thread free lists for the small blocks that every op makes: nodes, handles, tiny tensors.
// Each block is a system allocation of its own and belongs to no thread, so it may be freed
// anywhere, also after the thread that made it has exited.
namespace reel::detail {

/// The alignment of every block and buffer: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;
/// Room for a tensor's header and 4 KiB of data.
inline constexpr size_t kMaxPooledBytes = 4096 + 256;

struct FreeBlock {
  FreeBlock* next;
};

struct ThreadPools {
  std::array<FreeBlock*, kMaxPooledBytes / kAlignment + 1> free_lists;
  size_t room;  ///< How many more cache lines this thread may keep.
};
extern constinit thread_local ThreadPools thread_pools;

/// False under a sanitizer, which can only see the blocks that go back to the system.
bool memory_is_reused() noexcept;

/// Returns this thread's free blocks to the system.
void drain_thread_pools() noexcept;

void* allocate_fresh_block(size_t bytes);
void free_block_without_room(void* block, size_t bytes) noexcept;

constexpr size_t cache_lines(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment; }

/// For 1 to `kMaxPooledBytes` bytes.
inline void* allocate_block(size_t bytes) {
  const size_t lines = cache_lines(bytes);
  FreeBlock* block = thread_pools.free_lists[lines];
  if (block == nullptr) return allocate_fresh_block(bytes);
  thread_pools.free_lists[lines] = block->next;
  __builtin_prefetch(block->next);  // A long graph's blocks have left the first-level cache.
  thread_pools.room += lines;
  return block;
}

inline void free_block(void* memory, size_t bytes) noexcept {
  const size_t lines = cache_lines(bytes);
  if (thread_pools.room < lines) return free_block_without_room(memory, bytes);
  auto* block = static_cast<FreeBlock*>(memory);
  block->next = thread_pools.free_lists[lines];
  thread_pools.free_lists[lines] = block;
  thread_pools.room -= lines;
}

}  // namespace reel::detail
