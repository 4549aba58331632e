#include <reel/backend/cpu/parallel.h>

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <latch>
#include <thread>

#include <reel/backend/cpu/callers.h>
#include <reel/backend/cpu/float_mode.h>

#include "support/support.h"

namespace reel::test {
namespace {

class Threads : public testing::Test {
 protected:
  Threads() {
    set_num_threads(3);
    forget_other_callers();
  }
  ~Threads() override { set_num_threads(before_); }

  static void forget_other_callers() { std::this_thread::sleep_for(detail::Callers::kMemory); }

  static int parts_made(int64_t count, int64_t grain) {
    std::vector<int> visits(static_cast<size_t>(count));
    std::atomic<int> parts = 0;
    detail::parallel_for(count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
      ++parts;
    });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
    return parts;
  }

 private:
  int before_ = num_threads();
};

TEST_F(Threads, VisitEachItemOnceAndRespectTheGrain) {
  EXPECT_EQ(parts_made(0, 10), 0);
  EXPECT_EQ(parts_made(19, 10), 1);
  EXPECT_EQ(parts_made(29, 10), 2);
  EXPECT_EQ(parts_made(1000, 10), 3);
}

TEST_F(Threads, RunAtOnceAlsoAfterTheyHaveSlept) {
  for (int round = 0; round < 2; ++round) {
    std::latch all_inside(3);
    std::array<std::thread::id, 3> ids;
    detail::parallel_for(3, 1, [&](int64_t begin, int64_t end) {
      ids[begin] = std::this_thread::get_id();
      all_inside.arrive_and_wait(end - begin);
    });
    EXPECT_EQ(ids[0], std::this_thread::get_id());
    EXPECT_TRUE(ids[0] != ids[1] && ids[0] != ids[2] && ids[1] != ids[2]);
    forget_other_callers();
  }
}

TEST_F(Threads, RoundAsTheirCallerDoes) {
  const auto modes = [] {
    std::latch all_inside(3);
    std::array<uint64_t, 3> seen{};
    detail::parallel_for(3, 1, [&](int64_t begin, int64_t end) {
      seen[begin] = detail::float_mode() & detail::kFlushesDenormals;
      all_inside.arrive_and_wait(end - begin);
    });
    return seen[0] + seen[1] + seen[2];
  };
  {
    const detail::FlushDenormals flush;
    EXPECT_EQ(modes(), 3 * detail::kFlushesDenormals);
  }
  EXPECT_EQ(modes(), 0);
}

// A forked child has the workers' state but not their threads.
TEST_F(Threads, ThatNeverComeLeaveTheirPartsToTheCaller) {
  ASSERT_EQ(parts_made(1000, 10), 3);
  const pid_t child = fork();
  if (child == 0) _exit(parts_made(1000, 10) == 3 && !HasFailure() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Threads, DoNotNest) {
  detail::parallel_for(3, 1, [](int64_t, int64_t) { EXPECT_EQ(parts_made(100, 1), 1); });
}

TEST_F(Threads, StayOnTheCallerInsideItsOpenMpRegion) {
#ifdef _OPENMP
  int most_parts = 0;
#pragma omp parallel num_threads(2) reduction(max : most_parts)
  most_parts = parts_made(1000, 10);
  EXPECT_EQ(most_parts, 1);
  EXPECT_EQ(parts_made(1000, 10), 3);
#else
  GTEST_SKIP() << "built without OpenMP";
#endif
}

TEST_F(Threads, PassAWorkersExceptionToTheCaller) {
  const auto throw_in_last = [](int64_t /*begin*/, int64_t end) {
    if (end == 3) throw Error("from a worker");
  };
  EXPECT_ERROR(detail::parallel_for(3, 1, throw_in_last), "from a worker");
  EXPECT_EQ(parts_made(1000, 10), 3);
}

TEST_F(Threads, AreSharedAmongCallersUntilOneIsAlone) {
  for (const auto& [threads, share] : {std::pair(2, 1), std::pair(3, 1), std::pair(4, 2)}) {
    set_num_threads(threads);
    std::latch is_inside(1);
    std::latch may_leave(1);
    std::thread other([&] {
      detail::parallel_for(2, 1, [&](int64_t begin, int64_t /*end*/) {
        if (begin != 0) return;
        is_inside.count_down();
        may_leave.wait();
      });
    });
    is_inside.wait();
    EXPECT_EQ(parts_made(1000, 10), share);
    may_leave.count_down();
    other.join();
    forget_other_callers();
    EXPECT_EQ(parts_made(1000, 10), threads);
  }
}

TEST_F(Threads, GiveCallersAtOnceTheBitsOfOneAlone) {
  set_num_threads(4);
  const Tensor x = Tensor::randn({128, 256});
  const auto compute = [&] {
    Variable y = x;
    for (int i = 0; i < 5; ++i) y = tanh(linear(linear(y, x), transpose(x, 0, 1)) / norm(y));
    return y.value().to_vector<float>();
  };
  const std::vector<float> alone = compute();
  std::future<std::vector<float>> other = std::async(std::launch::async, compute);
  EXPECT_EQ(compute(), alone);
  EXPECT_EQ(other.get(), alone);
}

TEST(Callers, AreRememberedForAWhileAfterTheyLastMet) {
  using detail::Callers;
  static Callers::Clock::time_point now;
  Callers callers;
  const auto enter = [&] { return callers.enter([] { return now; }); };
  const auto visit_after = [&](Callers::Clock::duration wait) {
    now += wait;
    const int count = enter();
    callers.leave();
    return count;
  };
  EXPECT_EQ(enter(), 1);
  EXPECT_EQ(enter(), 2);
  EXPECT_EQ(visit_after({}), 3);
  callers.leave();
  EXPECT_EQ(visit_after(Callers::kMemory / 2), 3);
  EXPECT_EQ(visit_after(Callers::kMemory / 2), 2);
  EXPECT_EQ(visit_after(Callers::kMemory / 2), 2);
  callers.leave();
  EXPECT_EQ(visit_after(Callers::kMemory / 2), 2);
  EXPECT_EQ(visit_after(Callers::kMemory / 2), 1);
}

TEST_F(Threads, RefuseAbsurdCounts) {
  EXPECT_ERROR(set_num_threads(0), "set_num_threads", "0", "1 to 1024");
  EXPECT_ERROR(set_num_threads(100000), "100000");
  EXPECT_EQ(num_threads(), 3);
}

TEST(InstructionSets, DefaultToTheBestAndRefuseAForeignOne) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  EXPECT_EQ(instruction_set(), sets.back());
  const InstructionSet foreign =
      sets.back() == InstructionSet::neon ? InstructionSet::avx2 : InstructionSet::neon;
  EXPECT_ERROR(set_instruction_set(foreign), to_string(foreign), "not supported");
}

}  // namespace
}  // namespace reel::test
