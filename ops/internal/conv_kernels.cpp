// Picks a way to convolve, by shape alone.

#include <reel/ops/internal/conv_kernels.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include <reel/ops/internal/conv_methods.h>
#include <reel/ops/internal/fold.h>

namespace reel::detail {
namespace {

bool is_empty(const ConvGeometry& g) {
  return g.images().numel() == 0 || g.filters().numel() == 0 || g.responses().numel() == 0;
}

// Calls `body<Method>()`. A direct product would have this many columns.
template <class Body>
auto with_method(const ConvGeometry& g, int64_t columns, const Body& body) {
  if (DepthwiseConvolution::takes(g)) return body.template operator()<DepthwiseConvolution>();
  // It has to pack the filters, which enough positions pay for.
  bool suits = g.taps() > 1 && columns >= 8 && g.batch * g.positions() >= 128;
  if (const char* e = getenv("DIRECT")) suits = *e == '1';
  if (suits && DirectConvolution::takes(g)) return body.template operator()<DirectConvolution>();
  return body.template operator()<ConvolutionByColumns>();
}

}  // namespace

int64_t partial_sums_of(const Shape& shape, int64_t terms, int64_t room) {
  const auto most = static_cast<uint64_t>(std::clamp<int64_t>(room / shape.numel(), 1, 16));
  return std::min(terms, static_cast<int64_t>(std::bit_floor(most)));
}

Tensor sum_of_parts(const Tensor& parts, const Shape& shape) {
  return parts.shape()[0] == 1 ? parts.reshape(shape)
                               : fold(Fold::sum, parts, AxisSet().set(0), shape);
}

Tensor conv_responses(const ConvGeometry& g, const Tensor& images, const Tensor& filters,
                      const Tensor& bias) {
  Tensor result = Tensor::empty(g.responses(), images.dtype(), images.device());
  if (is_empty(g)) {
    bias.defined() ? result.copy_from(bias.reshape({bias.numel(), 1, 1})) : result.fill(0);
    return result;
  }
  with_method(g, g.outputs, [&]<class Method>() {
    Method::responses(g, images.contiguous(), filters.contiguous(),
                      bias.defined() ? bias.contiguous() : bias, result);
  });
  return result;
}

Tensor conv_images(const ConvGeometry& g, const Tensor& responses, const Tensor& filters) {
  if (is_empty(g)) return Tensor::zeros(g.images(), responses.dtype(), responses.device());
  Tensor result = Tensor::empty(g.images(), responses.dtype(), responses.device());
  with_method(g, g.inputs, [&]<class Method>() {
    Method::images(g, responses.contiguous(), filters.contiguous(), result);
  });
  return result;
}

Tensor conv_filters(const ConvGeometry& g, const Tensor& responses, const Tensor& images) {
  if (is_empty(g)) return Tensor::zeros(g.filters(), images.dtype(), images.device());
  return with_method(g, g.outputs, [&]<class Method>() {
    return Method::filters(g, responses.contiguous(), images.contiguous());
  });
}

}  // namespace reel::detail
