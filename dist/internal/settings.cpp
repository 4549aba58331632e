#include <reel/dist/internal/settings.h>

#include <bit>

namespace reel::detail {
namespace {

using ProgressWords = std::array<int64_t, sizeof(ParameterState::Progress) / sizeof(int64_t)>;

}  // namespace

Tensor counts_of(OptimizerCore& core) {
  std::vector<int64_t> counts{core.applied_steps()};
  for (const OptimizerCore::Entry& entry : core.entries()) {
    const auto words = std::bit_cast<ProgressWords>(entry.state.progress());
    counts.insert(counts.end(), words.begin(), words.end());
  }
  return as_tensor(counts);
}

void adopt_counts(OptimizerCore& core, const Tensor& counts) {
  const auto* next = counts.data<int64_t>();
  core.set_applied_steps(*next++);
  for (OptimizerCore::Entry& entry : core.entries()) {
    ProgressWords words;
    for (int64_t& word : words) word = *next++;
    entry.state.set_progress(std::bit_cast<ParameterState::Progress>(words));
  }
}

Tensor settings_of(OptimizerCore& core, const StepSettings& step) {
  std::vector<double> numbers{step.skips_non_finite ? 1.0 : 0.0};
  for (const OptimizerCore::Group& group : core.groups())
    numbers.push_back(group.options.lr.at(core.applied_steps()));
  for (const OptimizerCore::Entry& entry : core.entries()) {
    const Annex& annex = *entry.annex;
    numbers.insert(numbers.end(),
                   {annex.lr_scale, annex.trainable ? 1.0 : 0.0, annex.need_clip ? 1.0 : 0.0,
                    entry.state.is_training() ? 1.0 : 0.0});
  }
  return as_tensor(numbers);
}

StepSettings adopt_settings(OptimizerCore& core, const char* op, const Tensor& settings) {
  const auto* next = settings.data<double>();
  const StepSettings step{.op = op, .skips_non_finite = *next++ != 0};
  for (OptimizerCore::Group& group : core.groups()) group.options.lr = *next++;
  for (OptimizerCore::Entry& entry : core.entries()) {
    entry.annex->lr_scale = *next++;
    entry.annex->trainable = *next++ != 0;
    entry.annex->need_clip = *next++ != 0;
    entry.state.set_training(*next++ != 0);
  }
  return step;
}

}  // namespace reel::detail
