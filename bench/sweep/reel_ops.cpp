#include "reel_ops.h"

#include "reel_further_ops.h"

namespace {

class SweptOp : public in_reel::OneOp {
 public:
  explicit SweptOp(const bench::Case& with) : OneOp(with, in_reel::further_op_of(with)) {}
};

}  // namespace

int main() { return bench::serve<SweptOp>(reel::set_num_threads); }
