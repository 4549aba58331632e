#include <thread>

#include "support/support.h"

namespace reel::test {
namespace {

TEST(Pool, ReusesABlockForTheSameSizeClass) {
  if (!detail::memory_is_reused()) GTEST_SKIP() << "pools are off under a sanitizer";
  void* first = detail::allocate_block(100);
  detail::free_block(first, 100);
  void* second = detail::allocate_block(128);
  EXPECT_EQ(first, second);
  detail::free_block(second, 128);
}

TEST(Pool, BlocksOutliveTheThreadThatMadeThem) {
  const Variable w = param({2});
  Variable loss;
  std::thread([&] { loss = sum(w * w * w); }).join();
  std::thread([&] {
    loss.backward();
    loss = {};
  }).join();
  EXPECT_TRUE(near(w.grad(), {12}));
}

TEST(Pool, ServesDestructorsThatRunAsAThreadExits) {
  struct UsesTensorsAtExit {
    double* result;
    ~UsesTensorsAtExit() { *result = sum(Tensor::ones({3})).item(); }
  };
  double result = 0;
  std::thread([&] {
    thread_local const UsesTensorsAtExit late{
        &result};  // Made first, so destroyed after the pools.
    Tensor::ones({3});
  }).join();
  EXPECT_EQ(result, 3);
}

}  // namespace
}  // namespace reel::test
