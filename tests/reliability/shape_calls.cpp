#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> shape_calls() { return {}; }

}  // namespace reel::test
