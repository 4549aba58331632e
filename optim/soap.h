#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <reel/optim/rule.h>

namespace reel::optim {

/// Vyas et al.'s rule, as in pytorch-optimizer: Adam, with each axis turned to the eigenvectors of
/// the gradients' running Gram matrix along it. Vectors and single numbers are not turned. A
/// parameter's first step only finds those bases, and leaves it as it is. Its slots are "moment1"
/// and "moment2", and "gramN" and "basisN" for each axis N that is turned.
struct SOAP {
  double beta1 = 0.95, beta2 = 0.95, epsilon = 1e-8;  ///< Adam's.
  double weight_decay = 0.01;                         ///< p -= lr weight_decay p, last.
  /// The Gram matrices decay by it, or if it is empty by `beta2`.
  std::optional<double> shampoo_beta = {};
  int64_t precondition_frequency = 10;  ///< The bases are renewed once in that many steps.
  /// A longer axis is not turned. One of size n that is takes 2 n^2 numbers of state.
  int64_t max_precondition_dim = 10000;
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "SOAP";
  void check() const;
  std::vector<Slot> slots(const Shape& shape) const;
  void update(Variable& p, const Variable& g, std::span<Variable> slots, const Step& step) const;
};

}  // namespace reel::optim
