#include <reel/autograd/internal/primitives.h>

#include <reel/autograd/op.h>
#include <reel/tensor/add.h>

namespace reel::detail {
namespace {

struct Copy {
  const char* name;
  DType dtype;

  Tensor forward(const Tensor& x) const { return x.dtype() == dtype ? x.clone() : x.to(dtype); }

  static void backward(BackwardContext& pass) {
    const DType wanted = pass.input_dtype(0);
    pass.send(0, pass.grad().dtype() == wanted ? pass.take_grad() : copy(pass.grad(), wanted));
  }
};

struct Accumulate {
  static constexpr const char* name = "accumulate";

  static Tensor forward(const Tensor& a, const Tensor& b) { return dense_add(a, b); }

  static void backward(BackwardContext& pass) {
    pass.send(0, pass.grad());
    pass.send(1, pass.take_grad());
  }
};

}  // namespace

Variable copy(const Variable& x, DType dtype) {
  return run_op(Copy{x.dtype() == dtype ? "copy" : "cast", dtype}, x);
}

void accumulate(Variable& total, const Variable& term) {
  if (total.is_exclusive() && (term.stop_gradient() || !is_recording())) {
    return dense_add_into(total.value(), term.value());
  }
  total = run_op(Accumulate{}, total, term);
}

}  // namespace reel::detail
