// Every public call, as a user would write it. A program that was written against a release must
// keep working, so add to these files, and never change a line to make it compile.
//
// Nothing runs: `gnu::used` has each function compiled and linked all the same. They are in headers
// so that the compiler reads Reel's just once.

#include "autograd.h"
#include "backend.h"
#include "base.h"
#include "hooks.h"
#include "io.h"
#include "io_event_log.h"
#include "io_loader.h"
#include "io_weights.h"
#include "nn.h"
#include "nn_math.h"
#include "nn_sequence.h"
#include "nn_unfilled.h"
#include "nn_vision.h"
#include "ops.h"
#include "ops_indexing.h"
#include "ops_linalg.h"
#include "ops_math.h"
#include "ops_sequence.h"
#include "ops_shape.h"
#include "ops_vision.h"
#include "optim.h"
#include "optim_lbfgs.h"
#include "optim_matrix_rules.h"
#include "optim_rule_kinds.h"
#include "tensor.h"

int main() {}
