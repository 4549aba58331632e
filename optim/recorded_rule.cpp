#include <reel/optim/recorded_rule.h>

#include <reel/ops/internal/recording.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/internal/gpu_pass.h>

namespace reel::detail {
namespace {

Schedule schedule_for(const Update& update, bool measures, RecordedRule rule) {
  Recording recording(update.updater->facts().name, update.step.dtype);
  std::array<RuleNumber, gpu::kRuleNumbers> numbers;
  for (RuleNumber& number : numbers) number = RuleNumber(recording.placeholder(update.step.dtype));
  rule(update.step, measures, numbers[0], numbers[1], &numbers[2]);
  std::array<Place, gpu::kRuleNumbers> results;
  for (size_t i = 0; i < results.size(); ++i) results[i] = recording.place_of(numbers[i].symbol());
  return {recording.program().instructions, results};
}

}  // namespace

Symbol recorded_constant(double number) {
  Recording& recording = Recording::current();
  return recording.symbol_at(recording.place_of(number));
}

void launch_recorded(const GpuPass& pass, RecordedRule rule) {
  for (size_t begin = 0, end = 0; begin < pass.updates.size(); begin = end) {
    while (end < pass.updates.size() && pass.updates[end].step == pass.updates[begin].step) ++end;
    [[maybe_unused]] const Schedule schedule =
        schedule_for(pass.updates[begin], pass.squares != nullptr, rule);
    if constexpr (kHasCuda) {
      if (!pass.is_rehearsal) gpu::run_rule(pass.part(begin, end), schedule);
    }
  }
}

}  // namespace reel::detail
