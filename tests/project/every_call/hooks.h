#pragma once

#include <reel/reel.h>

#include "yields.h"

namespace hooks_calls {

using namespace reel;

[[gnu::used]] inline void ready_made(Variable& x) {
  yields<GradientHook>(hooks::scale(2), hooks::reverse(), hooks::reverse(0.5),
                       hooks::error_clip(-1, 1), hooks::require_finite("x"),
                       hooks::zero_non_finite());
  yields<ForwardHook>(hooks::capture_output(x), hooks::on_output(hooks::Statistics()),
                      hooks::on_output_gradient(hooks::scale(2)));
}

[[gnu::used]] inline void summaries(Variable& x) {
  hooks::Statistics statistics;
  x.register_hook(statistics);
  statistics(x);
  const hooks::Summary summary = statistics.last();
  yields<int64_t>(summary.calls, summary.elements, summary.zeros, summary.non_finite);
  yields<double>(summary.min, summary.max, summary.mean, summary.norm);
  yields<std::string>(to_string(statistics.total()));
  statistics.reset();
}

}  // namespace hooks_calls
