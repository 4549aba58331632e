#pragma once

#include <reel/autograd/variable.h>
#include <reel/ops/axes.h>

// Reductions of floats; sums and extremes also take integers and booleans. As in PyTorch, listing
// no axes means all of them. With `keepdim`, reduced axes stay, with size 1. None overflows unless
// its result does.
//
// `sum`, `mean`, `max`, `min`, `norm` and `sum_to` also take a sparse variable: they read the
// listed rows alone and give a dense result. The rest take dense variables.
namespace reel {

/// Summed in blocks and then blocks of blocks, so rounding error grows with the log of the length.
/// Integers and booleans give i64.
Variable sum(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// NaN over an empty axis.
Variable mean(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// NaN wins. Ties share the gradient evenly. They throw for an empty axis.
Variable max(const Variable& x, const Axes& axes = {}, bool keepdim = false);
Variable min(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// The L2 norm, whose squares neither overflow nor underflow. The gradient at 0 is 0. For
/// another order, see `vector_norm`.
Variable norm(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// Sums over the axes that broadcasting `shape` to x's shape would add or stretch.
Variable sum_to(const Variable& x, const Shape& shape);

/// The product of no elements is 1. Its gradient is right at zeros too, and neither underflows on
/// the way.
Variable prod(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// The sum of squared deviations over their number less `correction`, and its square root.
/// PyTorch's `unbiased=False` is a correction of 0. Equal numbers give exactly 0.
Variable var(const Variable& x, const Axes& axes = {}, bool keepdim = false, double correction = 1);
Variable stddev(const Variable& x, const Axes& axes = {}, bool keepdim = false,
                double correction = 1);
/// log(sum(exp(x))). A result that is not finite, and is then masked, sends back a gradient of 0.
Variable logsumexp(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// sum(|x|^order)^(1 / order), for a positive order or infinity.
Variable vector_norm(const Variable& x, double order, const Axes& axes = {}, bool keepdim = false);

/// The running sum, kept in f64; once that overflows, the rest is infinite. Integers and booleans
/// give i64.
Variable cumsum(const Variable& x, int axis);
/// Likewise the running product. Its gradient divides by nothing, so it is right at zeros too.
Variable cumprod(const Variable& x, int axis);

/// The i64 position of the first maximum or minimum, counted row-major over the reduced axes.
Tensor argmax(const Variable& x, const Axes& axes = {}, bool keepdim = false);
Tensor argmin(const Variable& x, const Axes& axes = {}, bool keepdim = false);

/// Of booleans. Over an empty axis, `any` is false and `all` is true.
Tensor any(const Variable& mask, const Axes& axes = {}, bool keepdim = false);
Tensor all(const Variable& mask, const Axes& axes = {}, bool keepdim = false);

}  // namespace reel
