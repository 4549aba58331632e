#include <reel/ops/views.h>

#include <algorithm>
#include <optional>

#include <reel/autograd/internal/gradient_sum.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/slice_terms.h>
#include <reel/autograd/op.h>
#include <reel/ops/internal/range.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/sums.h>

namespace reel {
namespace {

using detail::AxisOrder;
using detail::Range;

struct Reshape {
  static constexpr const char* name = "reshape";
  static constexpr bool is_view = true;
  Shape shape;

  Tensor forward(const Tensor& x) const { return x.reshape(shape); }
  static void backward(BackwardContext& pass) {
    pass.send(0, reshape(pass.take_grad(), pass.input_shape(0)));
  }
};

struct Transpose {
  static constexpr const char* name = "transpose";
  static constexpr bool is_view = true;
  int axis0, axis1;

  Tensor forward(const Tensor& x) const { return x.transpose(axis0, axis1); }
  void backward(BackwardContext& pass) const {
    pass.send(0, transpose(pass.take_grad(), axis0, axis1));
  }
};

struct Permute {
  static constexpr const char* name = "permute";
  static constexpr bool is_view = true;
  Axes axes;

  Tensor forward(const Tensor& x) const { return x.permute(axes.list()); }
  void backward(BackwardContext& pass) const {
    const std::span<const int> order = axes.list();
    std::array<int, kMaxRank> back{};
    for (int i = 0; i < std::ssize(order); ++i)
      back[pass.grad().shape().index_of(order[i], name)] = i;
    pass.send(0, permute(pass.take_grad(), Axes(std::span<const int>(back.data(), order.size()))));
  }
};

struct Unslice {
  static constexpr const char* name = "unslice";
  Range range;
  Shape shape;
  Scalar filling;
  std::optional<AxisOrder> order = {};  // Of the result, unless it is that of x.

  Tensor forward(const Tensor& x) const {
    Tensor whole = empty_in(order ? *order : AxisOrder::of(x), shape, x.dtype(), x.device());
    detail::memory_of(whole).fill(filling);
    range.of(whole).copy_from(x);
    return whole;
  }
  void backward(BackwardContext& pass) const {
    pass.send(0, slice(pass.grad(), range.axis, range.begin, range.end, range.step));
  }
};

struct SliceAlong {
  static constexpr const char* name = "slice";
  static constexpr bool is_view = true;
  Range range;
  bool sends_rows = false;
  // Of a permuted x. A gradient that lies so needs no copy when the permutation is undone.
  std::optional<AxisOrder> order = {};

  Tensor forward(const Tensor& x) {
    if (!x.is_contiguous()) order = AxisOrder::of(x);
    if (order && order->is_row_major()) order.reset();
    return range.of(x);
  }

  void backward(BackwardContext& pass) const {
    if (!sends_rows && !is_recording() && detail::is_half(pass.grad().dtype()) &&
        pass.needs_grad(0) && pass.sum_for(0).add_slice(term_of(pass))) {
      return;
    }
    // In place where possible, or cutting a sequence into n steps would cost n whole gradients.
    if (const Tensor* sum = pass.partial_sum_in_any_order(0)) {
      return detail::add_widened_into(range.of(*sum), pass.grad().value());
    }
    if (sends_rows && is_recording()) {
      return pass.send(
          0, detail::as_rows(pass.input_shape(0)[0], detail::integer_range(range.begin, range.end),
                             pass.grad()));
    }
    pass.send(0, run_op(Unslice{range, pass.input_shape(0), 0, order}, pass.grad()));
  }

  detail::SliceTerm term_of(BackwardContext& pass) const {
    const Tensor& grad = pass.grad().value();
    const Shape& shape = pass.input_shape(0);
    const int axis = shape.index_of(range.axis, name);
    const auto position = [size = shape[axis]](int64_t bound) {
      return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
    };
    const int64_t begin = position(range.begin);
    return {grad,
            axis,
            begin,
            std::max(begin, position(range.end)),
            range.step,
            shape,
            order.value_or(AxisOrder::of(grad))};
  }
};

struct Expand {
  static constexpr const char* name = "expand";
  static constexpr bool is_view = true;
  Shape shape;

  Tensor forward(const Tensor& x) const { return x.expand(shape); }
  static void backward(BackwardContext& pass) {
    pass.send(0, sum_to(pass.grad(), pass.input_shape(0)));
  }
};

}  // namespace

Variable reshape(const Variable& x, const Shape& shape) { return run_op(Reshape{shape}, x); }

Variable transpose(const Variable& x, int axis0, int axis1) {
  return run_op(Transpose{axis0, axis1}, x);
}

Variable permute(const Variable& x, const Axes& axes) { return run_op(Permute{axes}, x); }

Variable slice(const Variable& x, int axis, int64_t begin, int64_t end, int64_t step) {
  return run_op(SliceAlong{{axis, begin, end, step}}, x);
}

Variable detail::slice_rows(const Variable& x, int64_t begin, int64_t end) {
  return run_op(SliceAlong{{0, begin, end}, true}, x);
}

Variable detail::unslice(const Variable& x, const Range& range, const Shape& shape,
                         Scalar filling) {
  return run_op(Unslice{range, shape, filling}, x);
}

Variable expand(const Variable& x, const Shape& shape) { return run_op(Expand{shape}, x); }

}  // namespace reel
