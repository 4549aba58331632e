#pragma once

// Replaces glibc's allocation functions with ones that count. For one file of a program.

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

inline std::atomic<int64_t> allocation_count = 0;

// NOLINTBEGIN(bugprone-reserved-identifier, misc-definitions-in-headers, readability-*)
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) noexcept { return ++allocation_count, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept {
  return ++allocation_count, __libc_calloc(count, bytes);
}
void* realloc(void* old, size_t bytes) noexcept {
  return ++allocation_count, __libc_realloc(old, bytes);
}
void* memalign(size_t alignment, size_t bytes) noexcept {
  return ++allocation_count, __libc_memalign(alignment, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = memalign(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, misc-definitions-in-headers, readability-*)
