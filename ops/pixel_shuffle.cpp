// Trading an image's channels for its resolution, and back.

#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/shapes.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

struct PixelShuffle {
  const char* name;
  int64_t factor;
  bool enlarges;

  Tensor forward(const Tensor& x) const {
    // `numel` multiplies with a check, as beside an empty axis the others can grow without bound.
    const auto scaled = [](int64_t size, int64_t by, bool grows) {
      return grows ? Shape{size, by}.numel() : size / by;
    };
    const Shape& given = x.shape();
    const Shape shape = extended(leading(given, 3), {scaled(given[-3], factor * factor, !enlarges),
                                                     scaled(given[-2], factor, enlarges),
                                                     scaled(given[-1], factor, enlarges)});
    // With one batch axis at most, splitting the others gives a view in any order.
    const AxisOrder order = x.rank() <= 4 ? AxisOrder::of(x) : AxisOrder::row_major(x.rank());
    Tensor result = empty_in(order, shape, x.dtype(), x.device());
    if (x.numel() == 0) return result;
    const Tensor& deep = enlarges ? x : result;
    const Tensor& wide = enlarges ? result : x;
    const int64_t channels = wide.shape()[-3];
    const int64_t height = deep.shape()[-2];
    const int64_t width = deep.shape()[-1];
    const Tensor planes = deep.reshape({-1, channels, factor, factor, height, width});
    const Tensor pixels =
        wide.reshape({-1, channels, height, factor, width, factor}).permute({0, 1, 3, 5, 2, 4});
    enlarges ? pixels.copy_from(planes) : planes.copy_from(pixels);
    return result;
  }
  void backward(BackwardContext& pass) const {
    pass.send(0, run_op(PixelShuffle{name, factor, !enlarges}, pass.grad()));
  }

  void check(const Variable& x) const {
    require_dense(name, x);
    const Shape& shape = x.shape();
    if (shape.rank() < 3) fail("{}: the input is {}; it must be [..., C, H, W]", name, shape);
    if (factor < 1 || factor > 1 << 20)
      fail("{}: the factor is {}; it must be from 1 to 2^20", name, factor);
    if (enlarges && shape[-3] % (factor * factor) != 0) {
      fail("{}: the input is {}; its channels must be a multiple of {}, the factor's square", name,
           shape, factor * factor);
    }
    if (!enlarges && (shape[-2] % factor != 0 || shape[-1] % factor != 0)) {
      fail("{}: the input is {}; its height and width must be multiples of the factor, {}", name,
           shape, factor);
    }
  }
};

Variable shuffled_pixels(const PixelShuffle& op, const Variable& x) {
  op.check(x);
  return run_op(op, x);
}

}  // namespace
}  // namespace detail

Variable pixel_shuffle(const Variable& x, int64_t factor) {
  return detail::shuffled_pixels({"pixel_shuffle", factor, true}, x);
}

Variable pixel_unshuffle(const Variable& x, int64_t factor) {
  return detail::shuffled_pixels({"pixel_unshuffle", factor, false}, x);
}

}  // namespace reel
