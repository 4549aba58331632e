#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> vision_calls() { return {}; }

}  // namespace reel::test
