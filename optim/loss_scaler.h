#pragma once

#include <cstdint>

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// For a LossScaler, whose constructor checks them.
struct LossScalerOptions {
  double initial_scale = 65536;    ///< From 1 to 2^126.
  int64_t growth_interval = 2000;  ///< The scale doubles after this many good steps in a row.
};

/// Multiplies the loss, so that small gradients survive in f16, and has the step divide them again.
/// A step that finds a NaN or an infinity is skipped and halves the scale, though never below 1.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  /// The loss times `factor()`, in f32 if the loss is f16 or bf16.
  Variable scale(const Variable& loss);

  /// In place of `optimizer.step()`, for the gradients of losses from `scale`. They stay scaled.
  /// The steps of several optimizers, with no `scale` between them, count as one. The scale may
  /// then change, so an optimizer that sums batches across another's step needs a scaler of its
  /// own.
  StepResult step(Optimizer& optimizer);
  /// `scale(loss).backward()`, `step` and `clear_grad`, like `Optimizer::minimize`.
  StepResult minimize(Optimizer& optimizer, const Variable& loss);

  /// What `scale` will multiply by next.
  double factor() const { return factor_; }

  /// Its factor, and its count of good steps.
  void list_state(State& state);

 private:
  int64_t growth_interval_;
  double factor_;
  double factor_in_use_;
  int64_t good_steps_ = 0;
  bool is_counted_ = false;
};

}  // namespace reel::optim
