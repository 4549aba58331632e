#include <reel/ops/sampling.h>

#include <reel/base/internal/option_checks.h>
#include <reel/kernels/formulas.h>
#include <reel/kernels/formulas/elements.h>
#include <reel/kernels/indexing.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/ops/sort.h>
#include <reel/tensor/internal/shapes.h>
#include <reel/tensor/internal/shared_stream.h>

namespace reel {
namespace detail {
namespace {

struct Dropout {
  const char* name;
  double scale;

  Tensor forward(const Tensor& x, const Tensor& is_kept) const {
    const DType wide = widened(x.dtype());
    return map_tensors(name, kElementKernels<formulas::ScaleKept>, wide, x.dtype(),
                       {is_kept, x, Tensor::full({}, scale, wide, x.device())});
  }
  static void save(SaveContext& tape) { tape.save_input(1); }
  void backward(BackwardContext& pass) const {
    pass.send(0, run_op(*this, pass.grad(), pass.input(1)));
  }
};

// The mask has this shape, which broadcasts to x's.
Variable dropped_out(const char* op, const Variable& x, const Shape& shape, double p, bool training,
                     Generator* generator) {
  require_chance(op, "p", p);
  if (!training || p == 0) return x;
  const Variable is_kept = draw_apart(
      generator, [&](Generator& source) { return source.bernoulli(shape, 1 - p, x.device()); });
  return run_op(Dropout{op, p == 1 ? 0 : 1 / (1 - p)}, x, is_kept);
}

Tensor uniform(const Shape& shape, Device device, Generator* generator) {
  return draw_from(generator,
                   [&](Generator& source) { return source.rand(shape, DType::f64, device); });
}

// As f64, having checked that each is from 0 to `most`.
Variable checked_up_to(double most, const char* op, const Variable& x, const char* item,
                       const char* rule) {
  require_floats(op, Precision::same, x);
  const Tensor wide = cast(x.detach(), DType::f64).value().contiguous();
  const Tensor readable = wide.to(Device::cpu());
  const auto* values = readable.data<double>();
  for (int64_t i = 0; i < wide.numel(); ++i) {
    if (!(values[i] >= 0 && values[i] <= most)) {
      fail("{}: the {} at position {} is {}; it must be {}", op, item, i, values[i], rule);
    }
  }
  return wide;
}

}  // namespace
}  // namespace detail

Variable dropout(const Variable& x, double p, bool training, Generator* generator) {
  detail::require_floats("dropout", Precision::same, x);
  return detail::dropped_out("dropout", x, x.shape(), p, training, generator);
}

Variable dropout2d(const Variable& x, double p, bool training, Generator* generator) {
  detail::require_floats("dropout2d", Precision::same, x);
  if (x.rank() < 3)
    detail::fail("dropout2d: the input is {}; it must be [N, C] and more axes", x.shape());
  Shape of_channels = x.shape().part(0, 2);
  while (of_channels.rank() < x.rank()) of_channels.push_back(1);
  return detail::dropped_out("dropout2d", x, of_channels, p, training, generator);
}

Tensor bernoulli(const Variable& chances, Generator* generator) {
  const Variable checked = detail::checked_up_to(1, "bernoulli", chances, "chance", "in [0, 1]");
  return (detail::uniform(chances.shape(), chances.device(), generator) < checked)
      .to(chances.dtype());
}

Tensor multinomial(const Variable& weights, int64_t count, bool replacement, Generator* generator) {
  const Variable checked = detail::checked_up_to(std::numeric_limits<double>::max(), "multinomial",
                                                 weights, "weight", "finite and not negative");
  const Shape& shape = weights.shape();
  if (shape.rank() != 1 && shape.rank() != 2) {
    detail::fail("multinomial: the weights are {}; they must be [n] or [rows, n]", shape);
  }
  detail::require_positive("multinomial", "the count", count);
  const int64_t needed = replacement ? 1 : count;
  const std::vector<int64_t> positive = sum(checked > 0, -1).value().to_vector<int64_t>();
  for (size_t row = 0; row < positive.size(); ++row) {
    if (positive[row] >= needed) continue;
    detail::fail("multinomial: row {} has {} weights above 0; it needs {}", row, positive[row],
                 needed);
  }
  if (positive.empty()) return Tensor::empty({0, count}, DType::i64, weights.device());
  if (replacement || count == 1) {
    return detail::places_among(
        cumsum(checked / max(checked, -1, true), -1).value(),
        detail::uniform(detail::resized(shape, -1, count), weights.device(), generator));
  }
  // The first to finish a race in which each one's time is exponential, at its weight as the rate.
  const Variable times = -log1p(-detail::uniform(shape, weights.device(), generator));
  return topk(where(checked == 0, -INFINITY, log(checked) - log(times)), count).indices;
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, Generator* generator) {
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  if (high <= low || count > uint64_t{1} << 32) {
    detail::fail("randint: the range is [{}, {}); it must hold from 1 to 2^32 numbers", low, high);
  }
  const Variable scaled =
      detail::uniform(shape, Device::cpu(), generator) * static_cast<double>(count);
  return (cast(scaled, DType::i64) + low).value().to(current_device());
}

}  // namespace reel
