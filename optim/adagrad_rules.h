#pragma once

#include <reel/optim/updater.h>

// Rules that divide by the root of a sum, or a running mean, of each element's squared gradients.
namespace reel::optim {

/// s += g^2; p -= lr g / (sqrt(s) + epsilon), where s starts at `initial_accumulator`.
struct Adagrad {
  double epsilon = 1e-6, initial_accumulator = 0;

  static constexpr const char* name = "Adagrad";
  static constexpr std::array slot_names{"moment"};
  static constexpr bool rests_at_zero = true;
  double slot_start(int /*slot*/) const { return initial_accumulator; }
  void check() const;

  struct Constants {
    double lr, epsilon;
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Constants& c) const {
    Number& s = slots[0];
    s = s + g * g;
    p = p - c.lr * g / (sqrt(s) + c.epsilon);
  }
};

/// s = decay s + (1 - decay) g^2; p -= lr g / (sqrt(s) + epsilon). This is what PyTorch calls
/// RMSprop.
struct DecayedAdagrad {
  double decay = 0.95, epsilon = 1e-6;

  static constexpr const char* name = "DecayedAdagrad";
  static constexpr std::array slot_names{"moment"};
  void check() const;
  Adagrad::Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Adagrad::Constants& c) const {
    Number& s = slots[0];
    s = decay * s + (1 - decay) * g * g;
    p = p - c.lr * g / (sqrt(s) + c.epsilon);
  }
};

/// Zeiler's rule, whose steps are then multiplied by lr. The paper's lr is 1. Both running means
/// decay by `rho`: G is that of g^2, and D that of d^2. With D as it was before the step,
/// d = g sqrt(D + epsilon) / sqrt(G + epsilon); p -= lr d.
struct Adadelta {
  double rho = 0.95, epsilon = 1e-6;

  static constexpr const char* name = "Adadelta";
  static constexpr std::array slot_names{"avg_squared_grad", "avg_squared_update"};
  void check() const;
  Adagrad::Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Adagrad::Constants& c) const {
    Number& squared_grad = slots[0];
    Number& squared_update = slots[1];
    squared_grad = rho * squared_grad + (1 - rho) * g * g;
    const Number delta = g * sqrt(squared_update + c.epsilon) / sqrt(squared_grad + c.epsilon);
    squared_update = rho * squared_update + (1 - rho) * delta * delta;
    p = p - c.lr * delta;
  }
};

/// w = momentum w + lr g / sqrt(q + epsilon); p -= w. q is the running mean of g^2, or with
/// `centered` the running variance of g. Those decay by `rho`.
struct RMSProp {
  double rho = 0.95, epsilon = 1e-6, momentum = 0;
  bool centered = false;

  static constexpr const char* name = "RMSProp";
  static constexpr std::array slot_names{"mean_square", "mean_grad", "momentum"};
  bool uses_slot(int slot) const { return slot == 0 || (slot == 1 ? centered : momentum != 0); }
  void check() const;
  Adagrad::Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Adagrad::Constants& c) const {
    Number& square = slots[0];
    Number& mean = slots[1];
    Number& w = slots[2];
    square = rho * square + (1 - rho) * g * g;
    if (centered) mean = rho * mean + (1 - rho) * g;
    // Under a steady gradient, rounding can take the difference below zero.
    const Number q = centered ? maximum(square - mean * mean, 0) : square;
    w = momentum * w + c.lr * g / sqrt(q + c.epsilon);
    p = p - w;
  }
};

/// McMahan et al.'s FTRL-Proximal, whose l1 makes weights exactly zero. It computes p afresh from
/// its slots, so a gradient of zero would wipe a row that it has never seen: it is always lazy.
/// `l2` shrinks weights, and an element's rate is lr times its sum of g^2 to the `lr_power`, which
/// is not positive.
///
/// With e = -lr_power and n' = n + g^2: z += g - (n'^e - n^e) p / lr. Then p is 0 where |z| <= l1,
/// and else (l1 sign(z) - z) / (n'^e / lr + 2 l2). Both `l1` and `l2` count as 1e-10 more. A step
/// at a rate of 0 changes nothing.
struct Ftrl {
  double l1 = 0, l2 = 0, lr_power = -0.5;

  static constexpr const char* name = "Ftrl";
  static constexpr std::array slot_names{"squared", "linear"};
  static constexpr bool is_always_lazy = true;
  void check() const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots, const Step& step) const {
    if (step.lr == 0) return;  // It divides by that, and a warm-up starts there.
    constexpr double kFloor = 1e-10;
    Number& squared = slots[0];
    Number& z = slots[1];
    const Number old_power = power(squared);
    squared = squared + g * g;
    const Number new_power = power(squared);
    z = z + (g - (new_power - old_power) * (1 / step.lr) * p);
    const Number divisor = new_power * (1 / step.lr) + 2 * (l2 + kFloor);
    p = where(abs(z) <= l1 + kFloor, 0, ((l1 + kFloor) * sign(z) - z) / divisor);
  }

  /// Internal.
  template <class Number>
  REEL_HOST_DEVICE Number power(const Number& x) const {
    return lr_power == -0.5 ? sqrt(x) : pow(x, -lr_power);
  }
};

}  // namespace reel::optim

#define REEL_ADAGRAD_RULES(X) X(Adagrad) X(DecayedAdagrad) X(Adadelta) X(RMSProp) X(Ftrl)
REEL_ADAGRAD_RULES(REEL_DECLARE_UPDATER)
