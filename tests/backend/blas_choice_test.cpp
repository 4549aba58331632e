#include <reel/backend/cpu/blas_choice.h>

#include "support/support.h"

namespace reel::test {
namespace {

using detail::is_faster;

TEST(BlasChoice, LeavesOutOneThatMayNotBeThreadSafe) {
  for (const InstructionSet set :
       {InstructionSet::neon, InstructionSet::avx2, InstructionSet::avx512}) {
    EXPECT_FALSE(is_faster({false, "SkylakeX"}, set));
    EXPECT_FALSE(is_faster({}, set));
    EXPECT_TRUE(is_faster({.is_thread_safe = true}, set));
  }
}

TEST(BlasChoice, LeavesOutKernelsThatAreNarrowerThanItsOwn) {
  for (const char* core : {"Prescott", "Nehalem", "Sandybridge", "Unknown"}) {
    EXPECT_FALSE(is_faster({true, core}, InstructionSet::avx2)) << core;
    EXPECT_TRUE(is_faster({true, core}, InstructionSet::baseline)) << core;
  }
  for (const char* core : {"Haswell", "HASWELL", "Zen"}) {
    EXPECT_TRUE(is_faster({true, core}, InstructionSet::avx2)) << core;
    EXPECT_FALSE(is_faster({true, core}, InstructionSet::avx512)) << core;
  }
  EXPECT_TRUE(is_faster({true, "Cooperlake"}, InstructionSet::avx512));
}

}  // namespace
}  // namespace reel::test
