#pragma once

#include <algorithm>

#include <reel/autograd/variable.h>
#include <reel/base/function_ref.h>
#include <reel/base/internal/integers.h>
#include <reel/ops/size2d.h>

// What convolutions and pools share.
namespace reel::detail {

/// A kernel that slides along one axis of an image.
struct Slide {
  int64_t size, kernel, stride, padding, dilation;
  int64_t steps = 0;

  /// From its first tap to its last.
  constexpr int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// Where a tap reads at a step, which is outside [0, size) in the padding.
  constexpr int64_t position(int64_t step, int64_t tap) const {
    return step * stride + tap * dilation - padding;
  }
  /// The steps at which a tap reads before this position.
  constexpr int64_t steps_before(int64_t end, int64_t tap) const {
    return std::min(steps, ceil_div(std::max<int64_t>(end - position(0, tap), 0), stride));
  }
  constexpr int64_t padded_size() const { return size + 2 * padding; }
};

/// Throws unless both numbers are from `least` to 2^30.
void require_setting(const char* op, const char* name, const Size2d& setting, int64_t least);

/// Likewise with the least that each may be.
void require_settings(const char* op, const Size2d& kernel, const Size2d& stride,
                      const Size2d& padding, const Size2d& dilation);

/// Of a setting for one axis, as that of an image one row high.
Size2d for_one_row(const char* op, const char* name, const Size2d& setting, int64_t height);

/// `function` of x as [N, C, H, W], where x has this many of the last two axes and may lack N.
Variable as_images(const char* op, const Variable& x, int axes,
                   FunctionRef<Variable(const Variable&)> function);

}  // namespace reel::detail
