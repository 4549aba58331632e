#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/kernels/borders.h>
#include <reel/ops/shapes.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

struct Roll {
  static constexpr const char* name = "roll";
  std::array<int64_t, kMaxRank> shifts{};  // Each is nearer to 0 than its axis's size.

  Tensor forward(const Tensor& x) const {
    // Circular padding at one end, with as much cropped at the other.
    ScratchVector<AxisBorder> borders;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t size = x.shape()[axis];
      if (shifts[axis] != 0)
        borders.push_back({axis, {Border::Kind::circular, size, size, shifts[axis]}});
    }
    return borders.empty() ? copy_in_order(x, x.dtype()) : with_borders(x, borders);
  }
  void backward(BackwardContext& pass) const {
    Roll back = *this;
    for (int64_t& shift : back.shifts) shift = -shift;
    pass.send(0, run_op(back, pass.grad()));
  }
};

Variable rolled(const Variable& x, std::span<const int64_t> shifts, std::span<const int> axes) {
  require_dense(Roll::name, x);
  if (shifts.size() != axes.size()) {
    fail("roll: got {} shifts and {} axes; give a shift for each axis", shifts.size(), axes.size());
  }
  Roll op;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axis_of(x.shape(), axes[i], Roll::name);
    const int64_t size = Extents::around(x.shape(), axis).length;
    if (size > 0) op.shifts[axis] = (op.shifts[axis] + shifts[i] % size) % size;
  }
  return run_op(op, x);
}

}  // namespace
}  // namespace detail

Variable roll(const Variable& x, int64_t shift) {
  detail::require_dense("roll", x);
  return detail::as_own_result(reshape(roll(flatten(x), shift, 0), x.shape()));
}

Variable roll(const Variable& x, int64_t shift, int axis) {
  return detail::rolled(x, std::array{shift}, std::array{axis});
}

Variable roll(const Variable& x, const std::vector<int64_t>& shifts, const Axes& axes) {
  return detail::rolled(x, shifts, axes.list());
}

}  // namespace reel
