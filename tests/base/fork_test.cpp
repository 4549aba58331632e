#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <thread>

#include <reel/base/internal/mutex.h>
#include <reel/base/pool.h>
#include <reel/io/item_loader.h>

#include "support/support.h"

namespace reel::test {
namespace {

// One that hangs is ended by its alarm.
bool succeeds_in_a_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// Forks while two threads do nothing but `work`, which the children then do once.
void expect_forks_beside(const std::function<void()>& work) {
  work();
  std::atomic<int> started = 0;
  std::atomic<bool> is_over = false;
  const auto repeat = [&] {
    for (++started; !is_over;) work();
  };
  std::thread first(repeat);
  std::thread second(repeat);
  while (started < 2) std::this_thread::yield();
  int successes = 0;
  while (successes < 20 && succeeds_in_a_child([&] { return work(), true; })) ++successes;
  EXPECT_EQ(successes, 20);
  is_over = true;
  first.join();
  second.join();
}

TEST(Fork, WaitsUntilNoOtherThreadHoldsALock) {
  detail::Mutex outer;
  detail::Mutex inner;
  expect_forks_beside([&] {
    const std::scoped_lock first(outer);
    std::this_thread::yield();
    const std::scoped_lock second(inner);
  });
}

TEST(Fork, LeavesTheChildTheCacheTheRandomStreamAndSharedLeaves) {
  SKIP_ON_A_GPU();
  if (!detail::memory_is_reused()) GTEST_SKIP() << "a sanitizer's allocator has locks of its own";
  Variable shared = param({1});
  shared.register_hook([](const Variable& /*grad*/) {});
  expect_forks_beside([] { Tensor::empty({10'000}); });
  expect_forks_beside([] { Tensor::rand({64}); });
  expect_forks_beside([&] { sum(shared).backward(); });
}

TEST(Fork, LetsTheChildGoOnWithALoaderThatWasPrefetching) {
  SKIP_ON_A_GPU();
  if (!detail::memory_is_reused()) GTEST_SKIP() << "a sanitizer's allocator has locks of its own";
  const auto noisy = [](io::Batch batch, Generator& generator) {
    batch.targets = generator.rand({10'000});
    return batch;
  };
  std::optional<io::DataLoader> loader;
  loader.emplace(
      iota({20}), iota({20}),
      io::LoaderOptions{.batch_size = 1, .shuffle = false, .prefetch = 2, .transform = noisy});
  for (auto next = loader->begin(); next != io::DataLoader::end(); ++next) {
    const double seen = (*next).inputs.item();
    if (seen == 19) break;
    ASSERT_TRUE(succeeds_in_a_child([&] {
      const bool is_right = (*++next).inputs.item() == seen + 1;
      {
        const io::DataLoader::Iterator ended = std::move(next);
      }
      loader.reset();
      return is_right;
    }));
  }
}

TEST(Fork, LetsBothGoOnWithALoaderThatHasWorkers) {
  SKIP_ON_A_GPU();
  if (!detail::memory_is_reused()) GTEST_SKIP() << "a sanitizer's allocator has locks of its own";
  const auto get = [](int64_t index) {
    return io::Item{{"index", index}, {"noise", Tensor::rand({10'000})}};
  };
  std::optional loader = io::ItemLoader(30, get, {.batch_size = 3, .shuffle = false, .workers = 3});
  auto next = loader->begin();
  for (int64_t first = 0; first < 27; first += 3, ++next) {
    ASSERT_EQ((*next).indices().front(), first);
    ASSERT_TRUE(succeeds_in_a_child([&] {
      const bool is_right = values_of((*++next)["index"]).front() == static_cast<double>(first + 3);
      loader.reset();
      return is_right;
    }));
  }
}

TEST(Fork, WorksUnderALockAndTellsTheChildApart) {
  detail::Mutex mutex;
  const detail::Origin origin;
  const std::scoped_lock lock(mutex);
  EXPECT_TRUE(succeeds_in_a_child(
      [&] { return !origin.is_this_process() && detail::Origin().is_this_process(); }));
  EXPECT_TRUE(origin.is_this_process());
}

}  // namespace
}  // namespace reel::test
