#pragma once

#include <cstddef>
#include <cstdint>

#include <reel/base/pool.h>

// Rows that are picked by id, and the blocks of a graph, lie where the processor cannot guess, so
// loops ask for them early.
namespace reel::detail {

/// How many rows ahead a loop should ask.
inline constexpr int64_t kPrefetchDistance = 8;

/// Of a node, or of a tensor of a few numbers.
inline constexpr size_t kUsualBlockBytes = 4 * kAlignment;

/// Only the start of a long row: from there on, the processor follows by itself.
inline void prefetch_row(const void* row, size_t bytes) {
  __asm__ volatile("");  // GCC drops the calls of a function that does nothing but prefetch.
  for (size_t offset = 0; offset < bytes && offset < 8 * kAlignment; offset += kAlignment) {
    __builtin_prefetch(static_cast<const std::byte*>(row) + offset);
  }
}

}  // namespace reel::detail
