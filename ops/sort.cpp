#include <reel/ops/sort.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/fail.h>
#include <reel/kernels/indexing.h>
#include <reel/kernels/scans.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/picks.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>

namespace reel {
namespace detail {
namespace {

// The tape keeps the positions, so the caller gets a copy.
Sorted picked_at(const char* op, const Variable& x, int axis, const Tensor& positions) {
  Variable values = run_op(Pick{op, axis, positions}, x);
  const bool is_on_tape = !values.stop_gradient();
  return {std::move(values), is_on_tape ? copy_in_order(positions, DType::i64) : positions};
}

Sorted only_element(const Variable& x) {
  return {clone(x), Tensor::zeros({}, DType::i64, x.device())};
}

Sorted first_sorted(const char* op, const Variable& x, std::optional<int64_t> k, int axis,
                    bool descending) {
  require_dense(op, x);
  axis = axis_of(x.shape(), axis, op);
  const int64_t length = Extents::around(x.shape(), axis).length;
  if (k && (*k < 0 || *k > length)) {
    fail("{}: k is {}; for axis {} of {} it must be from 0 to {}", op, *k, axis, x.shape(), length);
  }
  if (x.shape().rank() == 0) return only_element(x);
  return picked_at(op, x, axis, first_positions(x.value(), axis, k.value_or(length), descending));
}

Sorted running_best(const char* op, const Variable& x, int axis, bool seeks_minimum) {
  require_dense(op, x);
  axis = axis_of(x.shape(), axis, op);
  if (x.rank() == 0) return only_element(x);
  return picked_at(op, x, axis, record_positions(x.value(), axis, seeks_minimum));
}

// With the axis kept. The first NaN of a line is where `argmax` points.
Tensor median_positions(const Tensor& x, int axis) {
  Tensor middle = positions_of_rank(x, axis, (x.shape()[axis] - 1) / 2);
  if (!is_floating(x.dtype())) return middle;
  const Tensor peak = argmax(x, axis, true);
  return where(isnan(pick_along(x, axis, peak)), peak, middle).value();
}

struct MedianOfAll {
  static constexpr const char* name = "median";

  static Tensor forward(const Tensor& x) {
    const Tensor all = is_gapless(x) ? memory_of(x) : x.reshape({-1});
    return pick_along(all, 0, median_positions(all, 0)).reshape({});
  }
  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_output();
  }
  static void backward(BackwardContext& pass) {
    const Variable x = pass.input_value(0);
    const Tensor ties = (x == pass.output_value()) | isnan(x);
    const Variable grad = widen(pass.grad());
    pass.send(0, where(ties, cast(grad / cast(sum(ties), grad.dtype()), x.dtype()), 0));
  }
};

}  // namespace
}  // namespace detail

Sorted sort(const Variable& x, int axis, bool descending) {
  return detail::first_sorted("sort", x, std::nullopt, axis, descending);
}

Sorted topk(const Variable& x, int64_t k, int axis, bool largest) {
  return detail::first_sorted("topk", x, k, axis, largest);
}

Sorted cummax(const Variable& x, int axis) {
  return detail::running_best("cummax", x, axis, false);
}

Sorted cummin(const Variable& x, int axis) { return detail::running_best("cummin", x, axis, true); }

Sorted median(const Variable& x, int axis, bool keepdim) {
  detail::require_dense("median", x);
  axis = detail::axis_of(x.shape(), axis, "median");
  if (x.rank() == 0) return detail::only_element(x);
  if (x.shape()[axis] == 0)
    detail::fail("median: axis {} of {} is empty, so it has no median", axis, x.shape());
  Sorted kept = detail::picked_at("median", x, axis, detail::median_positions(x.value(), axis));
  if (keepdim) return kept;
  const Variable values = detail::as_own_result(squeeze(kept.values, axis));
  return {values, kept.indices.reshape(values.shape())};
}

Variable median(const Variable& x) {
  detail::require_dense("median", x);
  if (x.shape().numel() == 0) detail::fail("median: {} is empty, so it has no median", x.shape());
  return run_op(detail::MedianOfAll{}, x);
}

}  // namespace reel
