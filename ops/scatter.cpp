#include <reel/ops/scatter.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/spots.h>
#include <reel/ops/logic.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/order.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

constexpr const char* kScatterReduce = "scatter_reduce";

Variable with_an_axis(const Variable& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Variable own_with_shape(const Variable& result, const Shape& shape) {
  return result.shape() == shape ? result : as_own_result(reshape(result, shape));
}

// Whether all lines of x along the axis have the same indices, as after `expand`.
bool are_alike_in_all_lines(const Tensor& indices, const Shape& x, int axis) {
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis &&
        (indices.shape()[other] != x[other] || (x[other] > 1 && indices.strides()[other] != 0)))
      return false;
  }
  return indices.numel() > 0;
}

// A call's checked arguments, in one dtype and with at least one axis each.
struct Scattering {
  // The positions are still as they were given.
  Scattering(const char* op, const Variable& target, int axis, const Variable& indices,
             const Variable& source) {
    require_dense(op, target);
    require_dense(op, indices, 1);
    require_dense(op, source, 2);
    require_same_device(op, target.value(), source.value());
    const DType dtype = mixed_dtype(op, target.value(), source.value());
    x = with_an_axis(cast(target, dtype));
    values = with_an_axis(cast(source, dtype));
    spots = {axis_of(target.shape(), axis, op), with_an_axis(indices).value()};
  }

  // For the ops that have an index for each value.
  static Scattering by_element(const char* op, const Variable& target, int axis,
                               const Variable& indices, const Variable& source) {
    Scattering call(op, target, axis, indices, source);
    axis = call.spots.axis;
    Tensor given = call.spots.positions;
    cut_to(op, given.shape(), call.x.detach(), "the input", axis);
    call.values = cut_to(op, given.shape(), call.values, "the source", -1);
    if (are_alike_in_all_lines(given, call.x.shape(), axis))
      given = TensorAccess::view(given, {given.shape()[axis]}, {given.strides()[axis]});
    call.spots.positions = positions_along(op, call.x, axis, given);
    return call;
  }

  Variable written(const char* op, Combine how) const {
    return written_at(op, x, spots, values, how);
  }
  // x with a number in each element that gets values.
  Variable reset_to(Scalar number) const {
    return written_at(kScatterReduce, x, spots,
                      repeated_number(kScatterReduce, number, values.shape(), x), Combine::assign);
  }

  Variable x, values;
  Spots spots{};
};

Variable summed_at(const Variable& x, const Spots& spots, const Variable& values) {
  return written_at(kScatterReduce, x, spots, values, Combine::add);
}

// The ops below take f32, f64 and i64.
struct ScatterExtreme {
  static constexpr const char* name = kScatterReduce;
  Spots spots;
  Combine how;
  bool includes_self;

  Tensor forward(const Tensor& x, const Tensor& values) const {
    Tensor result = copy_in_order(x, x.dtype());
    if (!includes_self) combine_at(result, spots, values, Combine::assign);
    combine_at(result, spots, values, how);
    return result;
  }

  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
    tape.save_output();
  }

  void backward(BackwardContext& pass) const {
    const Tensor& result = pass.output_value();
    const auto wins = [](const Tensor& x, const Tensor& best) { return (x == best) | isnan(x); };
    const Tensor x_wins = wins(pass.input_value(0), result);
    const Tensor values_win = wins(pass.input_value(1), pick_at(result, spots));
    if (!includes_self) {
      combine_at(x_wins, spots, repeated_number(name, 0, values_win.shape(), x_wins),
                 Combine::assign);
    }
    const Tensor winners = x_wins.to(result.dtype());
    combine_at(winners, spots, values_win.to(result.dtype()), Combine::add);
    const Variable share = pass.grad() / winners;
    if (pass.needs_grad(0)) pass.send(0, where(x_wins, share, 0));
    if (pass.needs_grad(1)) pass.send(1, where(values_win, take_at(name, share, spots), 0));
  }
};

struct ScatterProduct {
  static constexpr const char* name = kScatterReduce;
  Spots spots;

  Tensor forward(const Tensor& x, const Tensor& values) const {
    Tensor result = copy_in_order(x, x.dtype());
    combine_at(result, spots, values, Combine::multiply);
    return result;
  }

  static void save(SaveContext& tape) {
    tape.save_input(0);
    tape.save_input(1);
  }

  // A factor's slope is the product of the others. Those that are not zero give it by a division.
  // One other zero makes it zero, but stays in as a factor for the second derivative's sake.
  void backward(BackwardContext& pass) const {
    const std::array factors{pass.input(0), pass.input(1)};
    const std::array is_zero{factors[0] == 0, factors[1] == 0};
    const std::array nonzero{where(is_zero[0], 1, factors[0]), where(is_zero[1], 1, factors[1])};
    const std::array<Variable, 2> zeros{is_zero[0].to(factors[0].dtype()),
                                        is_zero[1].to(factors[0].dtype())};
    const auto over_others = [&](int input, const std::array<Variable, 2>& terms) {
      return for_input(input, summed_at(terms[0], spots, terms[1])) - terms[input];
    };
    const Variable weighted = pass.grad() * run_op(*this, nonzero[0], nonzero[1]);
    for (const int input : {0, 1}) {
      if (!pass.needs_grad(input)) continue;
      const Variable other_zeros = over_others(input, zeros);
      const Variable slope = for_input(input, weighted) / nonzero[input];
      Variable grad = where(other_zeros == 0, slope, 0);
      if (is_recording()) {
        const Variable other_zero = over_others(
            input, {where(is_zero[0], factors[0], 0), where(is_zero[1], factors[1], 0)});
        grad = where(other_zeros == 1, slope * other_zero, grad);
      }
      pass.send(input, std::move(grad));
    }
  }

  Variable for_input(int input, const Variable& of_result) const {
    return input == 0 ? of_result : take_at(name, of_result, spots);
  }
};

Variable scattered_mean(const Scattering& call, bool include_self) {
  const Variable sums =
      summed_at(include_self ? call.x : call.reset_to(0), call.spots, call.values);
  const Tensor counts = Tensor::full(sums.shape(), include_self, DType::i64, sums.device());
  combine_at(counts, call.spots, repeated_number(kScatterReduce, 1, call.values.shape(), counts),
             Combine::add);
  const Variable divisors = cast(maximum(counts, 1), sums.dtype());
  return is_floating(sums.dtype()) ? sums / divisors : floor_divide(sums, divisors);
}

Variable scattered_reduction(const Scattering& call, ScatterMode mode, bool include_self) {
  const auto start = [&](Scalar neutral) { return include_self ? call.x : call.reset_to(neutral); };
  const auto extreme = [&](Combine how) {
    return run_op(ScatterExtreme{call.spots, how, include_self}, call.x, call.values);
  };
  switch (mode) {
    case ScatterMode::sum: return summed_at(start(0), call.spots, call.values);
    case ScatterMode::prod: return run_op(ScatterProduct{call.spots}, start(1), call.values);
    case ScatterMode::mean: return scattered_mean(call, include_self);
    case ScatterMode::max: return extreme(Combine::max);
    case ScatterMode::min: return extreme(Combine::min);
  }
  fail("{}: {} is not one of the modes", kScatterReduce, static_cast<int>(mode));
}

Variable scattered(const char* op, const Variable& x, int axis, const Variable& indices,
                   const Variable& source, Combine how) {
  const auto call = Scattering::by_element(op, x, axis, indices, source);
  return own_with_shape(call.written(op, how), x.shape());
}

}  // namespace
}  // namespace detail

Variable scatter(const Variable& x, int axis, const Variable& indices, const Variable& source) {
  return detail::scattered("scatter", x, axis, indices, source, detail::Combine::assign);
}

Variable scatter(const Variable& x, int axis, const Variable& indices, Scalar value) {
  detail::require_dense("scatter", x);
  detail::require_dense("scatter", indices, 1);
  return scatter(x, axis, indices, detail::repeated_number("scatter", value, indices.shape(), x));
}

Variable scatter_add(const Variable& x, int axis, const Variable& indices, const Variable& source) {
  return detail::scattered("scatter_add", x, axis, indices, source, detail::Combine::add);
}

Variable scatter_reduce(const Variable& x, int axis, const Variable& indices,
                        const Variable& source, ScatterMode mode, bool include_self) {
  auto call = detail::Scattering::by_element(detail::kScatterReduce, x, axis, indices, source);
  const DType dtype = call.x.dtype();
  const DType wide = is_floating(dtype) ? detail::widened(dtype) : DType::i64;
  call.x = cast(call.x, wide);
  call.values = cast(call.values, wide);
  return detail::own_with_shape(cast(scattered_reduction(call, mode, include_self), dtype),
                                x.shape());
}

Variable index_add(const Variable& x, int axis, const Variable& indices, const Variable& source) {
  constexpr const char* kOp = "index_add";
  detail::Scattering call(kOp, x, axis, indices, source);
  if (indices.rank() > 1)
    detail::fail("index_add: the indices are {}; they must be a vector", indices.shape());
  const Shape wanted = detail::resized(call.x.shape(), call.spots.axis, indices.numel());
  if (call.values.shape() != wanted) {
    detail::fail("index_add: the source is {}; for {} indices along axis {} of {} it must be {}",
                 source.shape(), indices.numel(), axis, x.shape(), wanted);
  }
  call.spots.positions =
      detail::positions_along(kOp, call.x, call.spots.axis, call.spots.positions);
  return detail::own_with_shape(call.written(kOp, detail::Combine::add), x.shape());
}

Variable masked_scatter(const Variable& x, const Variable& mask, const Variable& source) {
  constexpr const char* kOp = "masked_scatter";
  const auto [whole, spots] = detail::under_mask(kOp, x, mask);
  detail::require_dense(kOp, source, 2);
  const DType dtype = detail::mixed_dtype(kOp, x.value(), source.value());
  const int64_t count = spots.positions.numel();
  if (source.numel() < count) {
    detail::fail("masked_scatter: the source {} has {} elements; the mask needs at least {}",
                 source.shape(), source.numel(), count);
  }
  Variable values = flatten(source);
  if (count < values.numel()) values = slice(values, 0, 0, count);
  return detail::own_with_shape(detail::written_at(kOp, cast(whole, dtype), spots,
                                                   cast(values, dtype), detail::Combine::assign),
                                broadcast(x.shape(), mask.shape()));
}

}  // namespace reel
