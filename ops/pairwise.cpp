// Arithmetic on pairs of elements: every pair of two vectors, or the neighbours along an axis.

#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/range.h>
#include <reel/ops/logic.h>
#include <reel/ops/shapes.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

// As one op, its gradient is one subtraction, and not a sum of those of two slices.
struct Difference {
  static constexpr const char* name = "diff";
  int axis;
  bool is_negated = false;

  Tensor forward(const Tensor& x) const {
    const Variable later = x.slice(axis, 1, INT64_MAX);
    const Variable earlier = x.slice(axis, 0, -1);
    if (x.dtype() == DType::boolean) return later ^ earlier;
    return (is_negated ? earlier - later : later - earlier).value();
  }
  void backward(BackwardContext& pass) const {
    const Shape& shape = pass.input_shape(0);
    const Variable between_zeros =
        unslice(pass.grad(), {axis, 1, -1}, resized(shape, axis, shape[axis] + 1));
    pass.send(0, run_op(Difference{axis, !is_negated}, between_zeros));
  }
};

Variable with_ends(const Variable& x, int axis, const Variable& prepend, const Variable& append) {
  std::vector<Variable> parts;
  for (const Variable& part : {prepend, x, append}) {
    if (!part.defined()) continue;
    require_dense("diff", part);
    require_same_device("diff", x.value(), part.value());
    mixed_dtype("diff", x.value(), part.value());
    if (part.rank() != x.rank() || resized(part.shape(), axis, x.shape()[axis]) != x.shape()) {
      fail("diff: cannot join {} to {}; they may differ along axis {} alone", part.shape(),
           x.shape(), axis);
    }
    parts.push_back(part);
  }
  return parts.size() == 1 ? x : concat(parts, axis);
}

}  // namespace
}  // namespace detail

Variable outer(const Variable& a, const Variable& b) {
  const std::array inputs{&a, &b};
  detail::require_dense("outer", std::span(inputs));
  if (detail::mixed_dtype("outer", a.value(), b.value()) == DType::boolean)
    detail::fail("outer: got booleans; it takes floats or integers, so cast them first");
  if (a.rank() != 1 || b.rank() != 1)
    detail::fail("outer: got {} and {}; both must be vectors", a.shape(), b.shape());
  return unsqueeze(a, 1) * b;
}

Variable diff(const Variable& x, int64_t n, int axis, const Variable& prepend,
              const Variable& append) {
  detail::require_dense("diff", x);
  axis = x.shape().index_of(axis, "diff");
  if (n < 0) detail::fail("diff: n is {}; it must not be negative", n);
  Variable rest = detail::with_ends(x, axis, prepend, append);
  if (n == 0) return clone(x);
  if (n >= rest.shape()[axis]) return clone(slice(rest, axis, 0, 0));
  for (; n > 0; --n) rest = run_op(detail::Difference{axis}, rest);
  return rest;
}

}  // namespace reel
