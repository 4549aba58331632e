#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> shape_ops() { return {}; }

}  // namespace reel::test
