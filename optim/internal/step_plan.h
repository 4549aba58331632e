#pragma once

#include <optional>
#include <vector>

#include <reel/autograd/internal/annex.h>
#include <reel/optim/internal/span_driver.h>
#include <reel/optim/options.h>

namespace reel::detail {

/// One step: the updates that it is to make, and the way from their gradients to the fused loop.
class StepPlan {
  struct Operands {
    const Variable* param;
    Variable gradient;
    bool needs_clip, has_custom_regularizer;
  };

 public:
  /// Kept from step to step, so that a warm one allocates nothing.
  struct Memory {
    std::vector<Update> updates;
    std::vector<Operands> operands;
    SpanDriver driver;
  };

  StepPlan(const Updater& updater, const optim::Options& options, Memory& memory);
  StepPlan(const StepPlan&) = delete;
  StepPlan& operator=(const StepPlan&) = delete;
  ~StepPlan();

  /// For a stored gradient. The parameter must outlive the plan.
  void add(const Variable& param, const Annex& annex, Variable gradient,
           const std::array<void*, kMaxSlots>& slots, const optim::Step& step);

  /// False if the step is skipped. Then, or if it throws, nothing has changed.
  bool run(std::optional<double>& grad_norm);

 private:
  void point_at(Update& update, const Variable& gradient) const;
  bool measure_and_clip(std::optional<double>& grad_norm);
  void clip_by_norm(std::span<const long double> squares, long double global_norm);
  void run_custom_regularizer(Update& update, Operands& operands) const;
  void run_watched_updates();

  const Updater& updater_;
  const optim::Options& options_;
  std::vector<Update>& updates_;
  std::vector<Operands>& operands_;  // Of each update.
  SpanDriver& driver_;
  Update usual_{};  // With the stages of a parameter that has no settings of its own.
};

}  // namespace reel::detail
