#pragma once

#include <functional>
#include <string>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel {

/// A derivative passes if it is within `absolute_tolerance + relative_tolerance * |d|` of the
/// finite difference d.
struct GradcheckOptions {
  double step = 1e-6;  ///< How far an element is nudged to either side.
  double absolute_tolerance = 1e-6;
  double relative_tolerance = 1e-5;
  /// 2 also checks the gradients' own gradients, and so on.
  int order = 1;
};

/// A wrong derivative is reported here, and is not an Error.
struct GradcheckResult {
  /// Empty if all passed; else the first derivative that did not, with both values.
  std::string failure;
  /// True if all passed.
  explicit operator bool() const { return failure.empty(); }
};

/// It computes its result from the inputs in recorded ops.
using DifferentiableFunction = std::function<Variable(const std::vector<Variable>& inputs)>;

/// Compares the whole Jacobian of `function` with central differences, for each input that needs a
/// gradient. Those must be f64 leaves, and the output f64. They are nudged in place and restored
/// exactly, so `function` may also reach them another way, as a module's parameters. No stored
/// gradient changes.
[[nodiscard]] GradcheckResult gradcheck(const DifferentiableFunction& function,
                                        const std::vector<Variable>& inputs,
                                        const GradcheckOptions& options = {});

}  // namespace reel
