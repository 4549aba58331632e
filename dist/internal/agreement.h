#pragma once

#include <span>
#include <string>
#include <vector>

#include <reel/dist/internal/link.h>
#include <reel/optim/internal/optimizer_core.h>

// Making sure that ranks start from the same model and options.
namespace reel::detail {

using Facts = std::vector<std::string>;

/// Throws on all ranks unless they list the same, naming the first that differs.
void require_same(Link& link, const char* op, const Facts& facts);

/// Its name, dtype and shape, and whether it is distributed.
std::string fact_of(const Variable& variable);
/// For entries that join a group: checks that all ranks have the same rule, options and parameters,
/// connects their GPUs, and overwrites each of `copied` with rank 0's.
void start_alike(Link& link, const char* op, const OptimizerCore::Group& group,
                 std::span<const OptimizerCore::Entry> added, const std::vector<Variable>& copied);

/// The call of a step. It holds a digest of all that may change between steps.
std::string step_call(OptimizerCore& core, const StepSettings& settings);

bool all_can_go_on(Link& link, bool can_go_on);

/// Overwrites each with rank 0's.
void copy_from_first(Link& link, const char* op, const std::vector<Variable>& variables);

}  // namespace reel::detail
