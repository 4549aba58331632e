#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <span>
#include <vector>

#include <reel/autograd/variable.h>

// Reductions of f32 and f64. With `keepdim`, reduced axes stay, with size 1. Of a sparse variable
// they read the listed rows alone, and give a dense result.
namespace reel {

/// The axes to reduce: `1`, `{0, -1}` or a vector. As in PyTorch, none at all means every axis.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : Axes({axis}) {}
  Axes(std::initializer_list<int> axes) : Axes(std::span(axes.begin(), axes.size())) {}
  Axes(const std::vector<int>& axes) : Axes(std::span(axes)) {}
  /// Catches `sum(x, true)`, which would otherwise mean axis 1.
  template <std::same_as<bool> Flag>
  Axes(Flag) = delete;

  std::span<const int> list() const { return {axes_.data(), count_}; }

 private:
  explicit Axes(std::span<const int> axes) {
    if (axes.size() > kMaxRank) detail::fail_rank(axes.size());
    for (const int axis : axes) axes_[count_++] = axis;
  }

  std::array<int, kMaxRank> axes_{};
  size_t count_ = 0;
};

/// Summed in blocks and then blocks of blocks, so rounding error grows with the log of the length.
Variable sum(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// NaN over an empty axis.
Variable mean(const Variable& x, const Axes& axes = {}, bool keepdim = false);
/// NaN counts as the largest. Ties share the gradient evenly. Throws for an empty axis.
Variable max(const Variable& x, const Axes& axes = {}, bool keepdim = false);

/// The L2 norm, whose squares neither overflow nor underflow. The gradient at 0 is 0.
Variable norm(const Variable& x, const Axes& axes = {}, bool keepdim = false);

/// The i64 position of the first maximum of a dense x, counted row-major over the reduced axes.
Tensor argmax(const Variable& x, const Axes& axes = {}, bool keepdim = false);

/// Sums over the axes that broadcasting `shape` to x's shape would add or stretch.
Variable sum_to(const Variable& x, const Shape& shape);

}  // namespace reel
