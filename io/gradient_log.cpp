#include <algorithm>
#include <cmath>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/hooks/statistics.h>
#include <reel/io/event_log.h>
#include <reel/nn/module.h>

namespace reel::io {

ReduceHook log_gradient(const EventLog& log, const std::string& name, std::function<int64_t()> step,
                        const GradientLogOptions& options) {
  if (!step) detail::fail("log_gradient: the function that gives the step is empty");
  if (options.every < 1)
    detail::fail("log_gradient: `every` is {}; it must be at least 1", options.every);
  return [log, name, step = std::move(step), options](Variable& leaf) {
    const int64_t now = step();
    if (now % options.every != 0) return;
    const Variable gradient = leaf.grad();
    if (!gradient.defined()) {
      detail::fail(
          "log_gradient: an earlier hook has cleared the gradient of {}; register this one before "
          "that, and before a StepInBackward",
          detail::json_string(name));
    }
    const hooks::Statistics statistics;
    statistics(gradient);
    const hooks::Summary summary = statistics.last();
    const auto if_finite = [&](double value) { return summary.non_finite == 0 ? value : NAN; };
    const auto elements = static_cast<double>(std::max<int64_t>(summary.elements, 1));
    log.scalar("gradient_norm/" + name, if_finite(summary.norm), now);
    log.scalar("gradient_max_abs/" + name, if_finite(std::max(summary.max, -summary.min)), now);
    log.scalar("gradient_zeros/" + name, static_cast<double>(summary.zeros) / elements, now);
    if (options.histograms) log.histogram("gradients/" + name, gradient, now);
  };
}

std::vector<HookHandle> log_gradients(const EventLog& log, const nn::Module& model,
                                      const std::function<int64_t()>& step,
                                      const GradientLogOptions& options) {
  std::vector<HookHandle> handles;
  for (auto& [name, value] : model.named_parameters()) {
    if (!value.stop_gradient())
      handles.push_back(value.register_reduce_hook(log_gradient(log, name, step, options)));
  }
  return handles;
}

}  // namespace reel::io
