#pragma once

#include <reel/autograd/variable.h>

// Activation functions beside elementwise.h's `relu`, `sigmoid` and `tanh`, and under its rules.
namespace reel {

/// x times the normal distribution's probability of being below x. It is within 5 epsilons of the
/// true value, and x^2 more in its left tail.
Variable gelu(const Variable& x);
/// Its approximation by tanh, as in GPT-2: PyTorch's `approximate="tanh"`.
Variable gelu_tanh(const Variable& x);
/// x sigmoid(x).
Variable silu(const Variable& x);
/// The gradient at 0 is the slope.
Variable leaky_relu(const Variable& x, double negative_slope = 0.01);
/// `leaky_relu` of a dense x [N, C, ...], with slopes that have a gradient: one for all, or [C].
/// They may be f32 where x is f16 or bf16.
Variable prelu(const Variable& x, const Variable& weight);
/// x above 0, and else alpha (exp(x) - 1).
Variable elu(const Variable& x, double alpha = 1);
/// x within [0, 6]. The gradient at those bounds is 0.
Variable relu6(const Variable& x);
/// x relu6(x + 3) / 6.
Variable hardswish(const Variable& x);
/// log(sigmoid(x)), accurate however large x is.
Variable logsigmoid(const Variable& x);
/// The first half of a dense x along an axis of even size, times the sigmoid of the second.
Variable glu(const Variable& x, int axis = -1);
/// log(1 + exp(beta x)) / beta, and x itself where beta x is above the threshold.
Variable softplus(const Variable& x, double beta = 1, double threshold = 20);

}  // namespace reel
