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
#include "nn.h"
#include "ops.h"
#include "optim.h"
#include "tensor.h"

int main() {}
