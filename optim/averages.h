#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <reel/autograd/state.h>
#include <reel/autograd/variable.h>
#include <reel/base/named.h>

namespace reel {
namespace detail {
class AverageCore;
}

namespace optim {

/// A running average of each of the parameters that had `do_model_average` when it was made. It is
/// kept in f32 for f16 and bf16 ones.
class Average {
 public:
  /// While it lives, the parameters hold their averages. It then puts back their exact values, over
  /// whatever was written to them meanwhile. Until then, `update`, `apply` and checkpoints of the
  /// average throw. So do stepping the parameters and saving their optimizer. Saving the model
  /// alone exports the averages.
  class Applied {
   public:
    Applied(const Applied&) = delete;
    Applied& operator=(const Applied&) = delete;
    ~Applied();

   private:
    friend Average;
    Applied(std::shared_ptr<detail::AverageCore> core, detail::Statement& statement);
    detail::Named named_;
    std::shared_ptr<detail::AverageCore> core_;
  };

  Average(Average&& other) noexcept;
  Average& operator=(Average&& other) noexcept;
  virtual ~Average();

  /// Takes in the parameters as they are. Call it after each step.
  void update();

  /// Puts the averages in the parameters. Throws before the first update.
  [[nodiscard]] Applied apply(detail::Statement&& statement = {});
  /// A copy of one parameter's average. Throws before the first update.
  Tensor value(const Variable& param) const;

  /// Its sums and counts. The parameters are not part of it.
  void list_state(State& state) const;

 protected:  // Internal.
  explicit Average(std::shared_ptr<detail::AverageCore> core);

 private:
  detail::AverageCore& core() const;

  std::shared_ptr<detail::AverageCore> core_;
};

/// A window is full at `rate` times all updates so far, but holds from `min_window` to `max_window`
/// of them. The rate has no default.
struct ModelAverageOptions {
  double rate;
  int64_t min_window = 10000, max_window = 10000;
};

/// The plain mean over the last full window and the one that is filling. It keeps three sums for
/// each element.
class ModelAverage : public Average {
 public:
  ModelAverage(const std::vector<Variable>& params, const ModelAverageOptions& options);
};

/// For ExponentialMovingAverage.
struct MovingAverageOptions {
  double decay = 0.999;  ///< In [0, 1).
  /// Holds the decay to (1 + n) / (10 + n) after n updates, so that early values fade sooner.
  bool ramp = false;
};

/// E = decay E + (1 - decay) p from E = 0, corrected for that start.
class ExponentialMovingAverage : public Average {
 public:
  explicit ExponentialMovingAverage(const std::vector<Variable>& params,
                                    const MovingAverageOptions& options = {});
};

}  // namespace optim
}  // namespace reel
