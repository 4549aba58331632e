#pragma once

#include <reel/optim/updater.h>

// Rules that step along the gradient, or along a running sum of gradients.
namespace reel::optim {

/// p -= lr g
struct SGD {
  static constexpr const char* name = "SGD";
  static constexpr std::array<const char*, 0> slot_names{};
  static constexpr bool rests_at_zero = true;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* /*slots*/,
                               const Step& step) const {
    p = p - step.lr * g;
  }
};

/// v = momentum v + g; p -= lr v, or with `nesterov` p -= lr (g + momentum v)
struct Momentum {
  double momentum = 0.9;
  bool nesterov = false;

  static constexpr const char* name = "Momentum";
  static constexpr std::array slot_names{"velocity"};
  void check() const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots, const Step& step) const {
    Number& velocity = slots[0];
    velocity = momentum * velocity + g;
    p = p - step.lr * (nesterov ? g + momentum * velocity : velocity);
  }
};

/// You, Gitman and Ginsburg's rule: v = momentum v + rate (g + decay p); p -= v. The rate is lr
/// lars_coeff |p| / (|g| + decay |p| + epsilon), or lr if the decay or either norm is 0. The decay
/// is `weight_decay`.
struct LarsMomentum {
  double momentum = 0.9, lars_coeff = 1e-3, weight_decay = 5e-4, epsilon = 0;
  ParameterFilter no_decay = {};  ///< The parameters whose decay is 0.

  static constexpr const char* name = "LarsMomentum";
  static constexpr std::array slot_names{"velocity"};
  void check() const;

  struct Constants {
    double momentum, rate, decay, coeff, epsilon;

    constexpr Constants with_norms(const std::array<double, 2>& norms) const {
      const bool adapts = decay > 0 && norms[0] > 0 && norms[1] > 0;
      const double trust = adapts ? coeff * norms[0] / (norms[1] + decay * norms[0] + epsilon) : 1;
      return {momentum, rate * trust, decay, coeff, epsilon};
    }
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE static std::array<Number, 2> norm_terms(const Number& p, const Number& g,
                                                           Number* /*slots*/,
                                                           const Constants& /*c*/) {
    return {p, g};
  }

  template <class Number>
  REEL_HOST_DEVICE static void update(Number& p, const Number& g, Number* slots,
                                      const Constants& c) {
    Number& velocity = slots[0];
    velocity = c.momentum * velocity + c.rate * (g + c.decay * p);
    p = p - velocity;
  }
};

}  // namespace reel::optim

namespace reel::detail {

template <>
inline constexpr bool kIsLinearRule<optim::SGD> = true;
template <>
inline constexpr bool kIsLinearRule<optim::Momentum> = true;

}  // namespace reel::detail

#define REEL_SGD_RULES(X) X(SGD) X(Momentum) X(LarsMomentum)
REEL_SGD_RULES(REEL_DECLARE_UPDATER)
