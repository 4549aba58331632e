#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> indexing_ops() { return {}; }

}  // namespace reel::test
