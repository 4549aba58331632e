#include "support/support.h"

namespace reel::test {
namespace {

TEST(GradientHooks, ClipAndScaleOnTheWayBack) {
  const Variable x = param({1, 1, 1});
  Variable y = x * 10;
  y.register_hook(hooks::error_clip(-1, 2));
  y.register_hook(hooks::scale(-0.5));
  backward({y}, {tensor({-5, 0.5, 5})});
  EXPECT_TRUE(near(x.grad(), {5, -2.5, -10}));
}

TEST(GradientHooks, RefuseBadOptionsAtOnce) {
  EXPECT_ERROR(hooks::error_clip(1, -1), "error_clip", "1 and -1");
  EXPECT_ERROR(hooks::scale(kNaN), "scale", "nan");
}

}  // namespace
}  // namespace reel::test
