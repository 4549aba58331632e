#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> sequence_calls() { return {}; }

}  // namespace reel::test
