#include "misuse_calls.h"

namespace reel::test {

std::vector<Call> indexing_calls() { return {}; }

}  // namespace reel::test
