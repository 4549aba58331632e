#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <reel/dist/internal/link.h>
#include <reel/nn/module.h>
#include <reel/optim/internal/optimizer_core.h>

// Making sure that ranks start from the same model and options.
namespace reel::detail {

using Facts = std::vector<std::string>;

/// Throws on all ranks unless they list the same, naming the first that differs.
void require_same(Link& link, const char* op, const Facts& facts);

/// Its name, dtype and shape, and whether it is distributed.
std::string fact_of(const Variable& variable);
/// `facts`, and then those.
Facts facts_of(const char* op, const std::vector<Variable>& variables, Facts facts = {});
/// The rule, the options and the parameters of entries that join a group.
Facts facts_of(const OptimizerCore::Group& group, std::span<const OptimizerCore::Entry> added);

// Texts that differ if the options do, as far as those can be compared.
std::string text_of(const Updater& rule);
std::string text_of(const optim::Clip& clip);
std::string text_of(const optim::Regularizer& regularizer);
std::string text_of(optim::SparseUpdate sparse);

std::vector<Variable> buffers_of(const nn::Module& module);
/// Those of the whole models that have these parameters.
std::vector<Variable> buffers_beside(std::span<const Variable> params);

/// Loaders without a seed of their own then follow rank 0's `seed`.
void agree_on_loader_seeds(Link& link, const char* op);

/// Checks that all ranks have the same facts and buffers, connects their GPUs, and overwrites the
/// buffers and each of `copied` with rank 0's.
void start_alike(Link& link, const char* op, Facts facts, const std::vector<Variable>& copied,
                 const std::vector<Variable>& buffers, std::optional<Device> device);

inline std::optional<Device> first_device(std::span<const Variable> params) {
  return params.empty() ? std::nullopt : std::optional(params.front().device());
}

/// The call of a step. It holds a digest of all that may change between steps.
std::string step_call(OptimizerCore& core, const StepSettings& settings);

bool all_can_go_on(Link& link, bool can_go_on);

/// Overwrites each with rank 0's.
void copy_from_first(Link& link, const char* op, const std::vector<Variable>& variables);
/// It does not write what is there already, which would spoil a graph that has saved it.
void overwrite(const Tensor& own, const Tensor& given);

}  // namespace reel::detail
