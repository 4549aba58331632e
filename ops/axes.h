#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <span>
#include <vector>

#include <reel/tensor/shape.h>

namespace reel {

/// A list of axes: `1`, `{0, -1}` or a vector.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : Axes({axis}) {}
  Axes(std::initializer_list<int> axes) : Axes(std::span(axes.begin(), axes.size())) {}
  Axes(const std::vector<int>& axes) : Axes(std::span<const int>(axes)) {}
  explicit Axes(std::span<const int> axes) {
    if (axes.size() > kMaxRank) detail::fail_rank(axes.size());
    for (const int axis : axes) axes_[count_++] = axis;
  }
  /// Warns of `max(x, 0.0)`, which reduces axis 0.
  template <std::floating_point Bound>
  [[deprecated("this is an axis; for a bound, use minimum or maximum")]] Axes(Bound axis)
      : Axes(static_cast<int>(axis)) {}
  /// Catches `sum(x, true)`, which would otherwise mean axis 1.
  template <std::same_as<bool> Flag>
  Axes(Flag) = delete;

  /// As they were given. The op that takes them checks them.
  std::span<const int> list() const { return {axes_.data(), count_}; }

 private:
  std::array<int, kMaxRank> axes_{};
  size_t count_ = 0;
};

}  // namespace reel
