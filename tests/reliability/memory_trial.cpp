#include <unistd.h>

#include <fstream>
#include <random>

#include <reel/base/pool.h>

#include "support/support.h"
#include "trials.h"

namespace reel::test {
namespace {

int64_t resident_kib() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

TEST(Trials, MemoryStaysFlatWhileShapesChange) {
  if (!detail::memory_is_reused() || resident_kib() == 0)
    GTEST_SKIP() << "a sanitizer holds on to freed memory, or the system does not tell";
  const Variables params{parameter(Tensor::randn({500, 24})), parameter(Tensor::randn({16, 24, 3})),
                         parameter(Tensor::randn({10, 16}))};
  optim::Optimizer optimizer(params, optim::Adam{}, {.clip = optim::ClipByGlobalNorm{1}});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto run = [&](int64_t steps) {
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t batch = 1 + random() % 16;
      const Tensor words = randint(0, 500, {batch, 3 + static_cast<int64_t>(random() % 40)});
      const Variable rows = transpose(embedding(params[0], words, {.sparse = true}), 1, 2);
      Variable y = transpose(conv1d(rows, params[1]), 1, 2);
      for (auto depth = random() % 3; depth > 0; --depth) y = y + attention(y, y, y);
      optimizer.minimize(cross_entropy(linear(mean(y, 1), params[2]), randint(0, 10, {batch})));
    }
    return resident_kib();
  };
  const int64_t steps = trial_size(4000, 100'000);
  const int64_t early = run(steps / 2);
  const int64_t late = run(steps / 2);
  EXPECT_LT(late - early, 512);
  report("steps", steps);
  report("resident KiB halfway", early);
  report("resident KiB at the end", late);
}

}  // namespace
}  // namespace reel::test
