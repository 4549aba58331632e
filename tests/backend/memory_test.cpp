#include <reel/backend/internal/buffer_cache.h>

#include <cstdlib>

#include "support/support.h"

namespace reel::test {
namespace {

// A source with room for a fixed number of buffers.
int buffers_left = 0;

detail::BufferCache::Source source_of(int buffers) {
  buffers_left = buffers;
  return {[](size_t bytes) -> void* {
            if (buffers_left == 0) return nullptr;
            --buffers_left;
            return std::malloc(bytes);
          },
          [](void* buffer) {
            ++buffers_left;
            std::free(buffer);
          }};
}

TEST(BufferCache, ReusesABufferForANearbySize) {
  detail::BufferCache cache(source_of(9), true, Device::cpu());
  void* buffer = cache.allocate(10000);
  EXPECT_EQ(cache.stats().in_use_bytes, 10240);
  cache.free(buffer, 10000);
  EXPECT_EQ(cache.stats().cached_bytes, 10240);
  EXPECT_EQ(cache.allocate(10240), buffer);
  EXPECT_EQ(buffers_left, 8);
  cache.free(buffer, 10240);
}

TEST(BufferCache, ReusesABufferOnlyOnItsOwnStream) {
  detail::BufferCache cache(source_of(2), true, Device::cuda());
  const std::array<char, 3> streams{};
  void* first = cache.allocate(8192, streams.data());
  cache.free(first, 8192, streams.data());
  void* second = cache.allocate(8192, &streams[1]);
  EXPECT_NE(second, first);
  cache.free(second, 8192, &streams[1]);
  EXPECT_EQ(cache.allocate(8192, streams.data()), first);
  void* third = cache.allocate(8192, &streams[2]);  // By giving up the second.
  EXPECT_EQ(cache.stats().cached_bytes, 0);
  EXPECT_ERROR(cache.allocate(1), "cuda:0", "16384 in use");
  for (void* buffer : {first, third}) cache.free(buffer, 8192);
}

TEST(BufferCache, WastesAtMostAnEighth) {
  detail::BufferCache cache(source_of(1), true, Device::cpu());
  for (size_t bytes = 4097; bytes < 1000000; bytes += bytes / 17) {
    void* buffer = cache.allocate(bytes);
    EXPECT_GE(cache.stats().in_use_bytes, bytes);
    EXPECT_LE(cache.stats().in_use_bytes, bytes + bytes / 8);
    cache.free(buffer, bytes);
  }
}

TEST(BufferCache, DropsTheLongestUnusedSizeAtItsLimit) {
  detail::BufferCache cache(source_of(9), true, Device::cpu());
  cache.set_limit(50000);
  for (const size_t bytes : {16384, 8192, 32768, 65536}) cache.free(cache.allocate(bytes), bytes);
  EXPECT_EQ(cache.stats().cached_bytes, 8192 + 32768);
  cache.clear();
  EXPECT_EQ(buffers_left, 9);
}

TEST(BufferCache, GivesUpItsBuffersBeforeReportingThatMemoryIsOut) {
  detail::BufferCache cache(source_of(1), true, Device::cpu());
  cache.free(cache.allocate(8192), 8192);
  void* buffer = cache.allocate(16384);
  EXPECT_ERROR(cache.allocate(5000), "out of memory", "5000 bytes", "16384 in use");
  cache.free(buffer, 16384);
}

TEST(Memory, TensorsAreAlignedAndCounted) {
  SKIP_ON_A_GPU();
  const size_t before = memory_stats().in_use_bytes;
  for (const int64_t count : {1, 7, 1024, 1100, 1 << 20}) {
    const Tensor x = Tensor::empty({count});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(x.raw_data()) % 64, 0);
    EXPECT_EQ(memory_stats().in_use_bytes > before, count >= 1100);
  }
  empty_cache();
  EXPECT_EQ(memory_stats().in_use_bytes, before);
  EXPECT_EQ(memory_stats().cached_bytes, 0);
}

TEST(Memory, TheCacheKeepsToItsLimit) {
  SKIP_ON_A_GPU();
  if (!detail::memory_is_reused()) GTEST_SKIP() << "under a sanitizer nothing is cached";
  constexpr size_t kMiB = size_t{1} << 20;
  const auto cached_after_freeing_four = [] {
    {
      std::vector<Tensor> held(4);
      for (Tensor& x : held) x = Tensor::empty({1 << 20}, DType::u8);
    }
    return memory_stats().cached_bytes / kMiB;
  };
  empty_cache();
  EXPECT_EQ(cached_after_freeing_four(), 4);
  set_cache_limit(0);
  EXPECT_EQ(memory_stats().cached_bytes, 0);
  set_cache_limit(5 * kMiB / 2);
  EXPECT_EQ(cached_after_freeing_four(), 2);
  set_cache_limit(1024 * kMiB);
}

TEST(Memory, AnImpossibleTensorIsAnError) {
  if (!detail::memory_is_reused()) GTEST_SKIP() << "a sanitizer ends the process instead";
  EXPECT_ERROR(Tensor::empty({int64_t{1} << 58}), "out of memory");
}

}  // namespace
}  // namespace reel::test
