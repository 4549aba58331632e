#pragma once

#include <memory>
#include <optional>

#include <reel/autograd/state.h>
#include <reel/optim/options.h>

// What a program changes while it trains is state, and not options: a resumed run does not pass
// through the code that changed it. A checkpoint holds only what was changed, so the rest still
// comes from the code.
namespace reel::detail {

/// What `set_learning_rate` has done to a group.
class RateAdjustment {
 public:
  /// `has_begun` is false while the program is still setting its optimizer up.
  void set(optim::LearningRate& lr, const optim::LearningRate& to, bool has_begun);
  /// With the state of the schedule, under the group's number.
  void list_state(State& state, size_t group, optim::LearningRate& lr);

 private:
  bool is_set_ = false;
  std::optional<optim::LearningRate> at_start_;  // If it has been replaced since.
};

/// What has become of a parameter's attributes, clip and regularizer since its optimizer began.
class ParameterAdjustments {
 public:
  /// Later calls do nothing.
  void begin(const Variable& param);
  void list_state(State& state, const Variable& param);

 private:
  // Each is empty once a load has set it, and then always counts as changed.
  struct Start {
    std::optional<bool> trainable, need_clip;
    std::optional<double> lr_scale;
    std::optional<std::shared_ptr<const optim::Clip>> clip;
    std::optional<std::shared_ptr<const optim::Regularizer>> regularizer;
  };

  bool has_begun_ = false;
  Start start_;
};

}  // namespace reel::detail
