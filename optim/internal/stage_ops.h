#pragma once

#include <reel/optim/internal/job.h>
#include <reel/optim/updater.h>

namespace reel::detail {

/// Runs a job's stages and its user's functions as ordinary ops, for where the fused loop cannot.
/// Returns the new gradient, in f32 or f64. It is sparse if the old one was and the other rows stay
/// zero. The old one's memory is reused if the job is its only owner. `p` stands for the parameter,
/// if it is given.
Variable run_stages_as_ops(const char* op, Job& job, const Stages& stages, Variable p = {});

/// Runs a rule on whole tensors, on the job's gradient, which it takes, and on `p`, a copy of the
/// parameter. Returns the new values, and leaves the new slots in the job.
Variable run_rule_as_ops(const char* op, Job& job, const Update& update, Variable p);

}  // namespace reel::detail
