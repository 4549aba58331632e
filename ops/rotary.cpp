#include <reel/ops/rotary.h>

#include <cmath>
#include <numeric>

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/rotations.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/tensor/internal/shapes.h>

namespace reel {
namespace detail {
namespace {

constexpr const char* kRotary = "rotary_embedding";

struct RotatePairs {
  static constexpr const char* name = kRotary;
  Rotation rotation;

  Tensor forward(const Tensor& x) const { return rotated(x, rotation); }

  void backward(BackwardContext& pass) const {
    RotatePairs back = *this;
    back.rotation.is_backwards = !rotation.is_backwards;
    pass.send(0, run_op(std::move(back), pass.grad()));
  }
};

int rotary_axis(const Shape& shape, int given) {
  if (shape.rank() < 2) fail("{}: x is {}; it must be [..., length, D]", kRotary, shape);
  const int axis = shape.index_of(given, kRotary);
  if (axis == shape.rank() - 1) {
    fail("{}: the axis is {}, the last of {}; that one holds the pairs, and not the positions",
         kRotary, given, shape);
  }
  return axis;
}

void require_rotary_options(const Shape& shape, int axis, int64_t width,
                            const RotaryOptions& options) {
  if (width < 0 || width > shape[-1] || width % 2 != 0) {
    fail("{}: the width is {} for an x of {}; it must be even, and from 0 to the last axis's size",
         kRotary, width, shape);
  }
  if (!(options.base > 0) || std::isinf(options.base))
    fail("{}: the base is {}; it must be positive and finite", kRotary, options.base);
  if (const Tensor& given = options.frequencies;
      given.defined() && (!is_floating(given.dtype()) || given.shape() != Shape{width / 2})) {
    fail("{}: the frequencies are {} {}; they must be floats [{}], one for each pair", kRotary,
         given.dtype(), given.shape(), width / 2);
  }
  if (!options.positions.defined()) return;
  const Shape& given = options.positions.shape();
  const bool fits = given == Shape{shape[axis]} || given == Shape{1, shape[axis]} ||
                    (axis > 0 && given == Shape{shape[0], shape[axis]});
  if (!fits || options.positions.dtype() == DType::boolean) {
    fail(
        "{}: the positions are {} {} for an x of {} along axis {}; they must be numbers [length] "
        "or [N, length]",
        kRotary, options.positions.dtype(), given, shape, axis);
  }
}

Tensor in_f64_beside(const Tensor& x, const Tensor& given) {
  note_read(given);
  return brought_to(kRotary, x, given).to(DType::f64);
}

// With x's rank, and one element along all axes but theirs.
Variable rotary_positions(const Tensor& x, int axis, const RotaryOptions& options) {
  const auto offset = static_cast<double>(options.offset);
  Shape shape = x.shape();
  for (int i = 0; i < x.rank(); ++i) shape[i] = i == axis ? shape[i] : 1;
  if (!options.positions.defined()) {
    const Tensor counted = Tensor::empty(shape, DType::f64, Device::cpu());
    auto* first = counted.output_data<double>();
    std::iota(first, first + shape[axis], offset);
    return counted.to(x.device());
  }
  if (axis > 0 && options.positions.rank() == 2) shape[0] = options.positions.shape()[0];
  return in_f64_beside(x, options.positions).reshape(shape) + offset;
}

Variable rotary_frequencies(const Tensor& x, int64_t pairs, const RotaryOptions& options) {
  if (options.frequencies.defined()) return in_f64_beside(x, options.frequencies);
  const Tensor powers = Tensor::empty({pairs}, DType::f64, Device::cpu());
  auto* first = powers.output_data<double>();
  for (int64_t i = 0; i < pairs; ++i)
    first[i] = std::pow(options.base, -static_cast<double>(i) / static_cast<double>(pairs));
  return powers.to(x.device());
}

}  // namespace
}  // namespace detail

Variable rotary_embedding(const Variable& x, const RotaryOptions& options) {
  using namespace detail;
  require_dense(kRotary, x);
  require_float(kRotary, x.value());
  const int axis = rotary_axis(x.shape(), options.axis);
  const int64_t width = options.width.value_or(x.shape()[-1]);
  require_rotary_options(x.shape(), axis, width, options);
  if (x.numel() == 0 || width == 0) return clone(x);
  const Variable angles = rotary_positions(x.value(), axis, options) *
                          rotary_frequencies(x.value(), width / 2, options);
  const auto table = [&](const Variable& values) {
    return values.value().to(widened(x.dtype())).contiguous();
  };
  return run_op(RotatePairs{{table(cos(angles)), table(sin(angles)), options.interleaved}}, x);
}

}  // namespace reel
