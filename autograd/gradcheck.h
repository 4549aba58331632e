#pragma once

#include <functional>
#include <string>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel {

struct GradcheckOptions {
  double step = 1e-6;
  /// A derivative passes if it is within `absolute + relative * |finite difference|`.
  double absolute_tolerance = 1e-6;
  double relative_tolerance = 1e-5;
  /// 2 also checks the gradients' own gradients, and so on.
  int order = 1;
};

struct GradcheckResult {
  /// Empty if all passed; else the first derivative that did not, with both values.
  std::string failure;
  explicit operator bool() const { return failure.empty(); }
};

using DifferentiableFunction = std::function<Variable(const std::vector<Variable>& inputs)>;

/// Compares the whole Jacobian of `function` with central differences, for each input that needs a
/// gradient. Those must be f64 leaves. They are nudged in place and restored exactly, so `function`
/// may also reach them another way, as a module's parameters. No stored gradient changes.
[[nodiscard]] GradcheckResult gradcheck(const DifferentiableFunction& function,
                                        const std::vector<Variable>& inputs,
                                        const GradcheckOptions& options = {});

}  // namespace reel
