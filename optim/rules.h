#pragma once

#include <array>
#include <concepts>
#include <cstdint>

#include <reel/backend/dtype.h>

// Update rules. A rule is a plain struct: its options, and
//
//   name, slot_names    the state that it keeps for each element, which starts at 0
//   slot_count()        optional: how many of those slots these options need
//   slot_start()        optional: what they start at instead
//   rests_at_zero       optional: true if a gradient of zero changes nothing
//   check()             optional: throws for bad options
//   constants(step)     optional: what `update` gets in place of the Step
//   update(p, g, slots, constants)   generic in the number type; g is clipped and regularized
namespace reel::optim {

/// One parameter's view of one step.
struct Step {
  double lr;      ///< The learning rate times the parameter's `lr_scale`.
  int64_t count;  ///< This parameter's updates, counted from 1.
  DType dtype;    ///< What the update computes in.

  bool operator==(const Step&) const = default;
};

/// p -= lr g
struct SGD {
  static constexpr const char* name = "SGD";
  static constexpr std::array<const char*, 0> slot_names{};
  static constexpr bool rests_at_zero = true;

  template <class Number>
  void update(Number& p, const Number& g, Number* /*slots*/, const Step& step) const {
    p = p - step.lr * g;
  }
};

/// v = momentum v + g; p -= lr v, or with Nesterov p -= lr (g + momentum v)
struct Momentum {
  double momentum = 0.9;
  bool nesterov = false;

  static constexpr const char* name = "Momentum";
  static constexpr std::array slot_names{"velocity"};
  void check() const;

  template <class Number>
  void update(Number& p, const Number& g, Number* slots, const Step& step) const {
    Number& velocity = slots[0];
    velocity = momentum * velocity + g;
    p = p - step.lr * (nesterov ? g + momentum * velocity : velocity);
  }
};

/// s += g^2; p -= lr g / (sqrt(s) + epsilon)
struct Adagrad {
  double epsilon = 1e-6, initial_accumulator = 0;

  static constexpr const char* name = "Adagrad";
  static constexpr std::array slot_names{"moment"};
  static constexpr bool rests_at_zero = true;
  double slot_start() const { return initial_accumulator; }
  void check() const;

  struct Constants {
    double lr, epsilon;
  };
  Constants constants(const Step& step) const;

  template <class Number>
  void update(Number& p, const Number& g, Number* slots, const Constants& constants) const {
    Number& s = slots[0];
    s = s + g * g;
    p = p - constants.lr * g / (sqrt(s) + constants.epsilon);
  }
};

/// Kingma and Ba's rule, with epsilon added after the bias correction as in PyTorch and Paddle.
struct Adam {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;

  static constexpr const char* name = "Adam";
  static constexpr std::array slot_names{"moment1", "moment2", "moment2_max"};
  int slot_count() const { return amsgrad ? 3 : 2; }
  void check() const;

  /// The bias corrections, moved out of the loop: p -= step_size m / (sqrt(v) + epsilon).
  struct Constants {
    double step_size, epsilon;
  };
  Constants constants(const Step& step) const;

  template <class Number>
  void update(Number& p, const Number& g, Number* slots, const Constants& constants) const {
    Number& m = slots[0];
    Number& v = slots[1];
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    if (amsgrad) slots[2] = maximum(slots[2], v);
    p = p - constants.step_size * m / (sqrt(amsgrad ? slots[2] : v) + constants.epsilon);
  }
};

/// The rules that the library is compiled for.
template <class T>
concept Rule = std::same_as<T, SGD> || std::same_as<T, Momentum> || std::same_as<T, Adagrad> ||
               std::same_as<T, Adam>;

}  // namespace reel::optim
