#pragma once

#include <reel/autograd/variable.h>
#include <reel/ops/size2d.h>

// Convolutions of floats, with padding of zeros. The batch axis may be left out, and the bias [out]
// may be undefined. The result is channels-last if x or the weight is, and else row-major.
//
// On a CPU, a large 3 x 3 convolution of stride 1 uses Winograd's method, except in f64. Its
// rounding errors follow the largest pixel within four places, and not only those under the filter.
// So it is not used for an image whose nonzero pixels differ in size by more than 4096 times, nor
// for filters that are masked at some position, as causal ones are.
namespace reel {

/// As in PyTorch. The `stride` and `dilation` are positive, and the `padding` is added on both
/// sides.
struct ConvOptions {
  SpatialSize stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;  ///< Cuts the channels into this many sets, each convolved on its own.
};

/// Of x [N, in, H, W] and weight [out, in / groups, kernel height, kernel width]. The result is [N,
/// out, H', W'], where H' is (H + 2 padding - dilation (kernel - 1) - 1) / stride + 1, rounded
/// down.
Variable conv2d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const ConvOptions& options = {});

/// Of x [N, in, L] and weight [out, in / groups, kernel]. Each option is one number.
Variable conv1d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const ConvOptions& options = {});

/// Of x [N, in, D, H, W] and weight [out, in / groups, kernel depth, kernel height, kernel width].
Variable conv3d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const ConvOptions& options = {});

/// The `stride`, `padding`, `dilation` and `groups` are those of the convolution that it
/// transposes.
struct ConvTransposeOptions {
  SpatialSize stride = 1, padding = 0;
  /// Added to the result's size. It is less than the stride or the dilation.
  SpatialSize output_padding = 0;
  SpatialSize dilation = 1;
  int64_t groups = 1;
};

/// The gradient of `conv2d` by its input, for weight [in, out / groups, height, width]. The
/// result's height is (H - 1) stride - 2 padding + dilation (kernel - 1) + output_padding + 1.
Variable conv_transpose2d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions& options = {});

/// Likewise of `conv1d` and `conv3d`.
Variable conv_transpose1d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions& options = {});
Variable conv_transpose3d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions& options = {});

}  // namespace reel
