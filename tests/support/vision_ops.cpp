#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> vision_ops() { return {}; }

}  // namespace reel::test
