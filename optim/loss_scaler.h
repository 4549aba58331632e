#pragma once

#include <cstdint>

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// For a LossScaler, whose constructor checks them.
struct LossScalerOptions {
  double initial_scale = 65536;    ///< From 1 to 2^126.
  int64_t growth_interval = 2000;  ///< The scale doubles after this many good steps in a row.
};

/// Has backward passes carry their gradients multiplied, so that small ones survive in f16. Hooks,
/// `grad` and stored gradients all have the true size. A step that finds a NaN or an infinity is
/// skipped and halves the scale, though below 1 only from an optimizer's third in a row.
///
/// Only an op's own `backward` sees the scale, so never divide by `factor()` yourself. Passes with
/// different scales, or with none, may add to one gradient. An f16 parameter's gradient is shown as
/// f32 until the step, so that it keeps its small values.
///
/// Nothing hides an overflow from the step: hooks are not run on such a gradient, `clip_gradients`
/// leaves it alone, and `set_grad` remembers it. A scale below 1 doubles after at most 100 good
/// steps.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  /// The loss times `factor()`, in f32 if the loss is f16 or bf16. Its gradients are the loss's
  /// own.
  Variable scale(const Variable& loss);

  /// Call it before you write to gradients in place. They are unscaled as they are stored, so this
  /// only looks for an overflow: if it returns false, `step` will skip whatever you do to them.
  bool unscale(Optimizer& optimizer);

  /// In place of `optimizer.step()`, which throws at an overflow. The steps of several optimizers,
  /// with no `scale` between them, count as one. Throws if it still has to skip at a scale of
  /// 2^-14.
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
  bool awaits_step_ = false;  // Since `scale` was last called.
};

}  // namespace reel::optim
