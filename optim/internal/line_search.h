#pragma once

#include <cstdint>
#include <optional>

#include <reel/base/function_ref.h>
#include <reel/tensor/tensor.h>

namespace reel::detail::lbfgs {

/// The parameters and their gradient, as vectors that nobody writes to.
struct Point {
  Tensor position, gradient;
  double loss;
};

/// These two wait for a GPU. The second is the greatest absolute value.
double dot(const Tensor& a, const Tensor& b);
double largest(const Tensor& vector);

/// The relative spacing of the numbers in an f32 or f64 vector.
double precision_of(const Tensor& vector);

struct SearchLimits {
  double first_step;
  int64_t trials;
  double tolerance;  ///< For the slope at the start.
};

/// Looks along `direction` for a point that meets the strong Wolfe conditions, with the trials that
/// PyTorch would make. If they run out it settles for a lower point, and it may find none. The
/// result is finite, and never above the start.
std::optional<Point> search_line(const Point& start, const Tensor& direction,
                                 FunctionRef<Point(const Tensor& position)> evaluate,
                                 const SearchLimits& limits);

}  // namespace reel::detail::lbfgs
