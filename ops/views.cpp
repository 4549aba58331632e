#include <reel/ops/views.h>

#include <reel/autograd/op.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/add.h>

namespace reel {
namespace {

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

struct Range {
  int axis;
  int64_t begin, end;

  Tensor of(const Tensor& x) const { return x.slice(axis, begin, end); }
};

// Puts its input at `range` in a tensor of zeros.
struct Unslice {
  static constexpr const char* name = "unslice";
  Range range;
  Shape shape;

  Tensor forward(const Tensor& x) const {
    Tensor whole = Tensor::zeros(shape, x.dtype());
    range.of(whole).copy_from(x);
    return whole;
  }
  void backward(BackwardContext& pass) const {
    pass.send(0, slice(pass.grad(), range.axis, range.begin, range.end));
  }
};

struct Slice {
  static constexpr const char* name = "slice";
  static constexpr bool is_view = true;
  Range range;

  Tensor forward(const Tensor& x) const { return range.of(x); }
  void backward(BackwardContext& pass) const {
    // In place where possible, or cutting a sequence into n steps would cost n whole gradients.
    if (const Tensor* sum = pass.partial_sum(0)) {
      return dense_add_into(range.of(*sum), pass.grad().value().to(sum->dtype()));
    }
    pass.send(0, run_op(Unslice{range, pass.input_shape(0)}, pass.grad()));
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

Variable slice(const Variable& x, int axis, int64_t begin, int64_t end) {
  return run_op(Slice{{axis, begin, end}}, x);
}

Variable expand(const Variable& x, const Shape& shape) { return run_op(Expand{shape}, x); }

}  // namespace reel
