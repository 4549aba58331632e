#pragma once

#include <reel/optim/updater.h>

// Rules with a running mean of the gradient and of its size, corrected for their start at zero.
namespace reel::optim {

/// Kingma and Ba's rule, with epsilon added after the bias correction as in PyTorch and Paddle. The
/// means of g and g^2 decay by `beta1` and `beta2`, which are in [0, 1). With those means as
/// m and v, update t is p -= lr m / (1 - beta1^t) / (sqrt(v / (1 - beta2^t)) + epsilon).
struct Adam {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;

  static constexpr const char* name = "Adam";
  static constexpr std::array slot_names{"moment1", "moment2", "moment2_max"};
  bool uses_slot(int slot) const { return slot < 2 || amsgrad; }
  void check() const;

  /// The bias corrections, moved out of the loop: the step is step_size m / (sqrt(v) + epsilon).
  struct Constants {
    double beta1, beta2, step_size, epsilon;
    bool amsgrad;

    /// Moves the moments on, and returns the step.
    template <class Number>
    REEL_HOST_DEVICE Number advance(const Number& g, Number* slots) const {
      Number& m = slots[0];
      Number& v = slots[1];
      m = beta1 * m + (1 - beta1) * g;
      v = beta2 * v + (1 - beta2) * g * g;
      if (amsgrad) slots[2] = maximum(slots[2], v);
      return step_size * m / (sqrt(amsgrad ? slots[2] : v) + epsilon);
    }
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Constants& c) const {
    p = p - c.advance(g, slots);
  }
};

/// Loshchilov and Hutter's rule: p -= lr weight_decay p, then Adam with the same `beta1`, `beta2`,
/// `epsilon` and `amsgrad`.
struct AdamW {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weight_decay = 0.01;
  bool amsgrad = false;
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "AdamW";
  static constexpr std::array slot_names = Adam::slot_names;
  bool uses_slot(int slot) const { return slot < 2 || amsgrad; }
  void check() const;

  struct Constants {
    Adam::Constants adam;
    double decay;
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE static void update(Number& p, const Number& g, Number* slots,
                                      const Constants& c) {
    p = p - (c.decay * p + c.adam.advance(g, slots));
  }
};

/// Adam under the infinity norm: u = max(|g|, beta2 u + epsilon) takes the place of sqrt(v).
/// `beta1` is Adam's.
struct Adamax {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;

  static constexpr const char* name = "Adamax";
  static constexpr std::array slot_names{"moment", "inf_norm"};
  void check() const;

  struct Constants {
    double step_size, epsilon;
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE void update(Number& p, const Number& g, Number* slots,
                               const Constants& c) const {
    Number& m = slots[0];
    Number& u = slots[1];
    m = beta1 * m + (1 - beta1) * g;
    u = maximum(abs(g), beta2 * u + c.epsilon);
    p = p - c.step_size * (m / u);
  }
};

/// You et al.'s rule: r is Adam's step at a rate of 1, plus weight_decay p; p -= lr r |p| / |r|.
/// The ratio is 1 if either norm is 0. `beta1`, `beta2` and `epsilon` are Adam's.
struct Lamb {
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-6, weight_decay = 0.01;
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "Lamb";
  static constexpr std::array slot_names = Adam::slot_names;
  static bool uses_slot(int slot) { return slot < 2; }
  void check() const;

  struct Constants {
    Adam::Constants adam;
    double decay, rate;

    constexpr Constants with_norms(const std::array<double, 2>& norms) const {
      return {adam, decay, rate * (norms[0] > 0 && norms[1] > 0 ? norms[0] / norms[1] : 1)};
    }
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE static std::array<Number, 2> norm_terms(const Number& p, const Number& g,
                                                           Number* slots, const Constants& c) {
    return {p, c.adam.advance(g, slots) + c.decay * p};
  }

  template <class Number>
  REEL_HOST_DEVICE static void update(Number& p, const Number& g, Number* slots,
                                      const Constants& c) {
    p = p - c.rate * norm_terms(p, g, slots, c)[1];
  }
};

/// Defazio et al.'s AdamW, which needs no decaying rate: it evaluates an average x of its iterates
/// z, and takes gradients at y = beta1 x + (1 - beta1) z. So it steps only inside the scope from
/// `Optimizer::training`. An iterate's weight is the square of the largest rate so far.
struct ScheduleFreeAdamW {
  double beta1 = 0.9;                                      ///< In (0, 1).
  double beta2 = 0.999, epsilon = 1e-8, weight_decay = 0;  ///< As AdamW's.
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "ScheduleFreeAdamW";
  /// The lead is z - y, which unlike z starts at 0 and stays right if a parameter is written to.
  static constexpr std::array slot_names{"lead", "moment2"};
  void check() const;
  /// The largest rate, and the sum of the weights.
  static std::array<double, 2> totals(const Step& step);
  /// Internal: x is y plus this much of the lead.
  double evaluation_shift() const { return 1 - 1 / beta1; }

  struct Constants {
    double beta2, step_size, epsilon, decay, beta1;
    double share;  ///< Of the new iterate in the average.
  };
  Constants constants(const Step& step) const;

  template <class Number>
  REEL_HOST_DEVICE static void update(Number& y, const Number& g, Number* slots,
                                      const Constants& c) {
    Number& lead = slots[0];
    Number& v = slots[1];
    v = c.beta2 * v + (1 - c.beta2) * g * g;
    const Number step = c.step_size * g / (sqrt(v) + c.epsilon) + c.decay * y;
    y = y + (c.share * lead - (1 - c.beta1 * (1 - c.share)) * step);
    lead = (1 - c.share) * (lead - c.beta1 * step);
  }
};

}  // namespace reel::optim

#define REEL_ADAM_RULES(X) X(Adam) X(AdamW) X(Adamax) X(Lamb) X(ScheduleFreeAdamW)
REEL_ADAM_RULES(REEL_DECLARE_UPDATER)
