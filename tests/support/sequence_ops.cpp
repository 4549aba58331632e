#include "support/op_table.h"

namespace reel::test {

std::vector<OpRow> sequence_ops() { return {}; }

}  // namespace reel::test
