#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <reel/autograd/variable.h>

namespace reel::hooks {

/// Of the elements of some gradients. The rows that a sparse one leaves out count as zeros.
struct Summary {
  int64_t calls = 0;  ///< How many gradients it covers.
  /// All of them, and how many are of either kind.
  int64_t elements = 0, zeros = 0, non_finite = 0;
  /// Of the finite elements; all 0 if there are none. The norm is the L2 norm.
  double min = 0, max = 0, mean = 0, norm = 0;
};

/// One line, with each member by name.
std::string to_string(const Summary& summary);

/// A hook that summarizes what it sees: `weight.register_hook(statistics)`. Copies share their
/// figures, and may be used on any thread.
class Statistics {
 public:
  Statistics();
  /// Takes in a dense or sparse gradient, and leaves it as it is. It waits for a GPU.
  void operator()(const Variable& grad) const;

  /// Of the latest call; all 0 if there was none since the last `reset`.
  Summary last() const;
  /// Of all calls since the last `reset`.
  Summary total() const;
  /// Forgets all calls, in every copy.
  void reset();

 private:
  struct State;
  State& state() const;
  std::shared_ptr<State> state_;
};

}  // namespace reel::hooks
