#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>

#include <reel/autograd/state.h>

namespace reel::optim {

/// A constant, or a schedule: any callable from n, the number of steps applied so far, to a finite
/// rate that is not negative. Its `check()` is called if it has one. It is copied, so one that has
/// state is passed by `std::ref` or shares the state among its copies; checkpoints then hold what
/// its `list_state` adds.
class LearningRate {
 public:
  /// Throws unless it is finite and not negative.
  LearningRate(double constant);

  template <class Schedule>
    requires std::is_invocable_r_v<double, const Schedule&, int64_t>
  LearningRate(const Schedule& schedule) : schedule_(schedule) {
    using Itself = std::remove_reference_t<std::unwrap_reference_t<Schedule>>;
    if constexpr (requires(const Itself& itself) { itself.check(); })
      static_cast<const Itself&>(schedule).check();
    if constexpr (Stateful<Itself>) {
      list_state_ = [schedule](State& state) {
        const std::unwrap_reference_t<Schedule>& itself = schedule;
        itself.list_state(state);
      };
    }
  }

  /// The rate after n steps. Throws if the schedule gives a negative or non-finite rate.
  double at(int64_t n) const;
  /// The schedule's state, if it has any.
  void list_state(State& state) const;

  /// Internal: empty for a schedule.
  std::optional<double> constant() const { return constant_; }

 private:
  std::function<double(int64_t)> schedule_;
  std::function<void(State&)> list_state_;
  std::optional<double> constant_;
};

}  // namespace reel::optim
