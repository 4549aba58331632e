#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> linalg_ops() { return {}; }

}  // namespace reel::test
