#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> linalg_calls() { return {}; }

}  // namespace reel::test
