#pragma once

#include <optional>
#include <span>
#include <vector>

#include <reel/optim/rule.h>

namespace reel::optim {

/// Shazeer and Stern's rule, as in PyTorch. Over the last two axes it keeps only the rows' and the
/// columns' means of g^2. A step is relative to the parameter's root mean square, so it suits rates
/// near 0.01; one above 1 / sqrt(count) counts as that. Its slots are "row_variance" and
/// "column_variance", or for a vector "variance".
struct Adafactor {
  /// The newest squares have the weight count^beta2_decay. It is not positive.
  double beta2_decay = -0.8;
  /// The least root that g is divided by. If it is empty, the machine epsilon of f32 or f64.
  std::optional<double> epsilon1 = {};
  double epsilon2 = 1e-3;         ///< The least root mean square that a parameter counts as.
  double clip_threshold = 1;      ///< For the root mean square of g over its root. At least 1.
  double weight_decay = 0;        ///< p -= lr weight_decay p
  ParameterFilter no_decay = {};  ///< The parameters that get no weight decay.

  static constexpr const char* name = "Adafactor";
  void check() const;
  static std::vector<Slot> slots(const Shape& shape);
  void update(Variable& p, const Variable& g, std::span<Variable> slots, const Step& step) const;
};

}  // namespace reel::optim
