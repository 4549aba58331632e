#pragma once

#include <numbers>

#include <reel/tensor/tensor.h>

// Initial values, drawn from the stream that `seed` restarts, with PyTorch's formulas. For a weight
// [out, in, ...], fan_in is `in` and fan_out is `out`, each times the product of the other sizes.
// To start a layer from one of these, write `layer.weight().value().copy_from(tensor)`.
namespace reel::nn::init {

/// The gain that keeps the variance steady through a ReLU.
inline constexpr double kReluGain = std::numbers::sqrt2;

/// On [low, high), after rounding too; the bounds are finite, in order and fit the dtype. All of
/// these give finite floats, on the current device.
Tensor uniform(const Shape& shape, double low, double high, DType dtype = DType::f32);
/// Both numbers are finite, and the standard deviation is not negative.
Tensor normal(const Shape& shape, double mean, double stddev, DType dtype = DType::f32);

/// Standard deviation gain sqrt(2 / (fan_in + fan_out)). The shape has at least two axes.
Tensor xavier_uniform(const Shape& shape, double gain = 1, DType dtype = DType::f32);
Tensor xavier_normal(const Shape& shape, double gain = 1, DType dtype = DType::f32);

/// Standard deviation gain / sqrt(fan_in). The shape has at least two axes.
Tensor kaiming_uniform(const Shape& shape, double gain = kReluGain, DType dtype = DType::f32);
Tensor kaiming_normal(const Shape& shape, double gain = kReluGain, DType dtype = DType::f32);

}  // namespace reel::nn::init
