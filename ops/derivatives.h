#pragma once

// Derivatives of a function at a point, for inputs of any float dtype, whether or not they need a
// gradient. The function gets copies. Results are dense, with zeros where there is no dependence,
// and no stored gradient changes.

#include <functional>
#include <vector>

#include <reel/autograd/gradcheck.h>

namespace reel {

/// A DifferentiableFunction of a single input.
using FunctionOfOne = std::function<Variable(const Variable& x)>;

/// By default, results are constants.
struct DerivativeOptions {
  /// Records the result, so that it can be differentiated in turn.
  bool create_graph = false;
};

/// Its shape is the output's and then x's. It takes one pass for each element of the output.
Variable jacobian(const FunctionOfOne& function, const Variable& x,
                  const DerivativeOptions& options = {});
/// Likewise, with one result for each input.
std::vector<Variable> jacobian(const DifferentiableFunction& function,
                               const std::vector<Variable>& inputs,
                               const DerivativeOptions& options = {});

/// Of a function with a one-element output. Block [i][j] has input i's shape and then input j's.
Variable hessian(const FunctionOfOne& function, const Variable& x,
                 const DerivativeOptions& options = {});
std::vector<std::vector<Variable>> hessian(const DifferentiableFunction& function,
                                           const std::vector<Variable>& inputs,
                                           const DerivativeOptions& options = {});

/// v, which is like the output, times the Jacobian, in one pass.
Variable vjp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options = {});
/// Likewise, with one result for each input.
std::vector<Variable> vjp(const DifferentiableFunction& function,
                          const std::vector<Variable>& inputs, const Variable& v,
                          const DerivativeOptions& options = {});

/// The Jacobian times v, which is like the inputs; so the result is like the output. It takes two
/// backward passes, so it needs ops whose gradients can be differentiated. Where an op reads one
/// triangle of a symmetric matrix, v must be symmetric too.
Variable jvp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options = {});
Variable jvp(const DifferentiableFunction& function, const std::vector<Variable>& inputs,
             const std::vector<Variable>& v, const DerivativeOptions& options = {});

/// The Hessian times v, which is like the inputs, in two passes.
Variable hvp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options = {});
std::vector<Variable> hvp(const DifferentiableFunction& function,
                          const std::vector<Variable>& inputs, const std::vector<Variable>& v,
                          const DerivativeOptions& options = {});

}  // namespace reel
