// Taking a diagonal, and its transpose.

#include <algorithm>

#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/integers.h>
#include <reel/ops/conversions.h>
#include <reel/ops/shapes.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/sums.h>

namespace reel {
namespace detail {
namespace {

struct Diagonal {
  static constexpr const char* name = "diagonal";
  static constexpr bool is_view = true;
  int64_t offset;
  int axis0, axis1;

  static Diagonal checked(const char* op, int rank, int64_t offset, int axis0, int axis1) {
    const auto index = [&](int axis) { return axis < 0 ? axis + rank : axis; };
    if (std::min(axis0, axis1) < -rank || std::max(axis0, axis1) >= rank ||
        index(axis0) == index(axis1)) {
      fail("{}: the axes are {} and {}; they must be two different ones of the matrices' {}", op,
           axis0, axis1, rank);
    }
    return {std::clamp(offset, -kMostTensorElements, kMostTensorElements), index(axis0),
            index(axis1)};
  }

  Tensor forward(const Tensor& x) const {
    const Tensor corner = x.slice(offset < 0 ? axis0 : axis1, std::abs(offset), INT64_MAX);
    Shape shape;
    Strides steps{};
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis == axis0 || axis == axis1) continue;
      steps[shape.rank()] = x.strides()[axis];
      shape.push_back(x.shape()[axis]);
    }
    steps[shape.rank()] = x.strides()[axis0] + x.strides()[axis1];
    shape.push_back(std::min(corner.shape()[axis0], corner.shape()[axis1]));
    return TensorAccess::view(corner, shape, steps);
  }
  void backward(BackwardContext& pass) const;
};

struct DiagEmbed {
  static constexpr const char* name = "diag_embed";
  Diagonal diagonal;
  Shape shape;

  Tensor forward(const Tensor& x) const {
    Tensor whole = Tensor::zeros(shape, x.dtype(), x.device());
    diagonal.forward(whole).copy_from(x);
    return whole;
  }
  void backward(BackwardContext& pass) const { pass.send(0, run_op(diagonal, pass.grad())); }
};

void Diagonal::backward(BackwardContext& pass) const {
  // In place where possible, or taking n diagonals would cost n whole gradients.
  if (const Tensor* sum = pass.partial_sum_in_any_order(0))
    return add_widened_into(forward(*sum), pass.grad().value());
  pass.send(0, run_op(DiagEmbed{*this, pass.input_shape(0)}, pass.grad()));
}

}  // namespace
}  // namespace detail

Variable diagonal(const Variable& x, int64_t offset, int axis0, int axis1) {
  using detail::Diagonal;
  detail::require_dense(Diagonal::name, x);
  return run_op(Diagonal::checked(Diagonal::name, x.rank(), offset, axis0, axis1), x);
}

Variable diag_embed(const Variable& x, int64_t offset, int axis0, int axis1) {
  using detail::DiagEmbed;
  detail::require_dense(DiagEmbed::name, x);
  if (x.rank() == 0 || x.rank() == kMaxRank) {
    detail::fail("diag_embed: the input is {}; it must have from 1 to {} axes", x.shape(),
                 kMaxRank - 1);
  }
  const auto place = detail::Diagonal::checked(DiagEmbed::name, x.rank() + 1, offset, axis0, axis1);
  const int64_t side = x.shape()[-1] + std::abs(place.offset);
  Shape shape;
  for (int axis = 0, next = 0; axis <= x.rank(); ++axis)
    shape.push_back(axis == place.axis0 || axis == place.axis1 ? side : x.shape()[next++]);
  return run_op(DiagEmbed{place, shape}, x);
}

Variable diag(const Variable& x, int64_t offset) {
  detail::require_dense("diag", x);
  if (x.rank() != 1 && x.rank() != 2) {
    detail::fail(
        "diag: the input is {}; it must be a vector or a matrix, so for a batch use diagonal or "
        "diag_embed",
        x.shape());
  }
  return x.rank() == 1 ? diag_embed(x, offset) : clone(diagonal(x, offset));
}

Tensor eye(int64_t size, DType dtype, Device device) { return eye(size, size, dtype, device); }

Tensor eye(int64_t rows, int64_t columns, DType dtype, Device device) {
  if (rows < 0 || columns < 0)
    detail::fail("eye: got {} rows and {} columns; neither may be negative", rows, columns);
  Tensor matrix = Tensor::zeros({rows, columns}, dtype, device);
  detail::Diagonal{0, 0, 1}.forward(matrix).fill(1);
  return matrix;
}

}  // namespace reel
