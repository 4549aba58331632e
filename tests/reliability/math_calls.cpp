#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> math_calls() { return {}; }

}  // namespace reel::test
