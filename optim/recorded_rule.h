#pragma once

#include <reel/base/function_ref.h>
#include <reel/ops/symbol.h>
#include <reel/optim/updater.h>

// A rule from outside the library is compiled without nvcc. So for a GPU it runs on symbols, as a
// fused formula does.
namespace reel::detail {

/// Does to p and the slots what the rule does in this step. In a pass that `measures`, it leaves
/// the two norm terms in p and g.
using RecordedRule =
    FunctionRef<void(const optim::Step& step, bool measures, Symbol& p, Symbol& g, Symbol* slots)>;

void launch_recorded(const GpuPass& pass, RecordedRule rule);

}  // namespace reel::detail
