#pragma once

#include <reel/io/event_log.h>
#include <reel/reel.h>

#include "yields.h"

namespace io_event_log_calls {

using namespace reel;

[[gnu::used]] inline void entries(const Tensor& pixels, const Variable& weight) {
  const io::EventLog log("runs/first");
  log.scalar("loss", 0.5, 1);
  log.histogram("weight", weight, 1);
  log.image("sample", pixels, 1);
  yields<std::string>(log.path());
}

[[gnu::used]] inline void gradients(const io::EventLog& log, const nn::Module& model) {
  const io::GradientLogOptions options{.every = 10, .histograms = false};
  const auto step = [] { return 0; };
  yields<ReduceHook>(io::log_gradient(log, "w", step), io::log_gradient(log, "w", step, options));
  yields<std::vector<HookHandle>>(io::log_gradients(log, model, step),
                                  io::log_gradients(log, model, step, options));
}

}  // namespace io_event_log_calls
