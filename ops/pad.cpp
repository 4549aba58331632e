#include <algorithm>

#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/kernels/borders.h>
#include <reel/ops/conversions.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/range.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/numbers.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

struct PadWithCopies {
  static constexpr const char* name = "pad";
  ScratchVector<AxisBorder> borders;
  bool is_transposed = false;

  Tensor forward(const Tensor& x) const {
    return is_transposed ? sums_of_copies(x, borders) : with_borders(x, borders);
  }
  void backward(BackwardContext& pass) const {
    pass.send(0, run_op(PadWithCopies{borders, !is_transposed}, pass.grad()));
  }
};

struct PadWidths {
  int axis;
  int64_t before, after;

  void check(const Shape& shape) const {
    const int64_t size = shape[axis];
    if (std::max(before, after) > kMostTensorElements || std::min(before, after) < -size ||
        std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -size) {
      fail("pad: the widths {} and {} do not fit axis {} of {}; they may crop at most all of it",
           before, after, axis, shape);
    }
  }

  // Crops x by those that are negative, which become 0.
  Variable crop(const Variable& x) {
    if (std::min(before, after) >= 0) return x;
    const int64_t begin = before < 0 ? -std::exchange(before, 0) : 0;
    const int64_t end = x.shape()[axis] + (after < 0 ? std::exchange(after, 0) : 0);
    return slice(x, axis, begin, end);
  }

  Variable filled(const Variable& x, Scalar value) const {
    const int64_t end = before + x.shape()[axis];
    return unslice(x, {axis, before, end}, resized(x.shape(), axis, end + after), value);
  }

  AxisBorder border(int64_t size, PadMode mode, const Shape& given) const {
    const int64_t most = mode == PadMode::replicate && size > 0
                             ? kMostTensorElements
                             : size - static_cast<int64_t>(mode == PadMode::reflect);
    if (std::max(before, after) > most) {
      fail("pad: the widths for axis {} of {} are {} and {}; in this mode they may be at most {}",
           axis, given, before, after, most);
    }
    Border::Kind kind = Border::Kind::replicate;
    if (mode == PadMode::reflect) kind = Border::Kind::reflect;
    if (mode == PadMode::circular) kind = Border::Kind::circular;
    return {axis, {kind, size, before + size + after, before}};
  }
};

}  // namespace
}  // namespace detail

Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  detail::require_dense("pad", x);
  if (widths.size() % 2 != 0 || std::ssize(widths) / 2 > x.shape().rank()) {
    detail::fail("pad: got {} widths for shape {}; give a pair for each of its last axes",
                 widths.size(), x.shape());
  }
  if (options.mode == PadMode::constant) detail::require_fit("pad", x.dtype(), options.value);
  if (std::ranges::all_of(widths, [](int64_t width) { return width == 0; })) return clone(x);
  Variable padded = x;
  detail::PadWithCopies copies;
  int axis = x.shape().rank() - 1;
  for (size_t i = 0; i < widths.size(); i += 2, --axis) {
    if (widths[i] == 0 && widths[i + 1] == 0) continue;
    detail::PadWidths own{axis, widths[i], widths[i + 1]};
    own.check(x.shape());
    // In the other modes, what is cropped at one end can still be copied to the other.
    if (options.mode == PadMode::constant || options.mode == PadMode::circular)
      padded = own.crop(padded);
    if (options.mode == PadMode::constant) {
      padded = own.filled(padded, options.value);
    } else {
      copies.borders.push_back(own.border(padded.shape()[axis], options.mode, x.shape()));
    }
  }
  return copies.borders.empty() ? padded : run_op(std::move(copies), padded);
}

}  // namespace reel
