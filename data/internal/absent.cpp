#include <reel/base/internal/fail.h>
#include <reel/data/internal/absent.h>

namespace reel::detail {

void fail_as_absent(std::string_view op, std::string_view packages) {
  fail(
      "{}: this Reel was built without a library that the call needs; install {} (by Debian's "
      "names), and build Reel again",
      op, packages);
}

}  // namespace reel::detail
