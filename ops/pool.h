#pragma once

#include <reel/autograd/variable.h>
#include <reel/ops/size2d.h>

// Pools over floats [N, C, H, W], or in their 1d forms [N, C, L] with one number for each setting.
// N may be left out. One channel of one image has fewer than 2^31 elements.
namespace reel {

/// A stride of the kernel's size.
inline constexpr Size2d kSideBySide = INT64_MIN;

/// As in PyTorch. Padding never wins a maximum.
struct MaxPoolOptions {
  Size2d stride = kSideBySide;  ///< From one window to the next.
  Size2d padding = 0;           ///< At most half of the kernel's size.
  Size2d dilation = 1;          ///< From one of a window's elements to the next.
  bool ceil_mode = false;       ///< Keeps a last window that sticks out.
};

/// The first maximum of a window gets its gradient, and a NaN counts as one.
Variable max_pool2d(const Variable& x, const Size2d& kernel, const MaxPoolOptions& options = {});
Variable max_pool1d(const Variable& x, int64_t kernel, const MaxPoolOptions& options = {});

/// `stride`, `padding` and `ceil_mode` are as in MaxPoolOptions.
struct AvgPoolOptions {
  Size2d stride = kSideBySide;
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< Whether the zeros of the padding count towards a mean.
};

/// The mean of each window.
Variable avg_pool2d(const Variable& x, const Size2d& kernel, const AvgPoolOptions& options = {});
Variable avg_pool1d(const Variable& x, int64_t kernel, const AvgPoolOptions& options = {});

/// These spread their windows evenly, to give a result of this size.
Variable adaptive_avg_pool2d(const Variable& x, const Size2d& size);
Variable adaptive_avg_pool1d(const Variable& x, int64_t size);
Variable adaptive_max_pool2d(const Variable& x, const Size2d& size);
Variable adaptive_max_pool1d(const Variable& x, int64_t size);

}  // namespace reel
