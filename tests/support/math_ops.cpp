#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> math_ops() { return {}; }

}  // namespace reel::test
