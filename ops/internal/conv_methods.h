#pragma once

#include <reel/ops/internal/conv_kernels.h>

// The ways to convolve on a CPU. Their tensors are contiguous and not empty, and they fill `out`.
namespace reel::detail {

struct ConvMethod {
  bool (*takes)(const ConvGeometry& g);
  void (*responses)(const ConvGeometry& g, const Tensor& images, const Tensor& filters,
                    const Tensor& bias, const Tensor& out);
  void (*images)(const ConvGeometry& g, const Tensor& responses, const Tensor& filters,
                 const Tensor& out);
  Tensor (*filters)(const ConvGeometry& g, const Tensor& responses, const Tensor& images);
};

extern const ConvMethod kConvByColumns, kDirectConv, kDepthwiseConv;

/// How many sums of this shape to share `terms` among, if all may hold `room` elements.
int64_t partial_sums_of(const Shape& shape, int64_t terms, int64_t room);

/// Of [parts, the shape's elements].
Tensor sum_of_parts(const Tensor& parts, const Shape& shape);

}  // namespace reel::detail
