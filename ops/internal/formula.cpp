#include <reel/ops/internal/formula.h>

#include <reel/autograd/op.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/checks.h>

namespace reel::detail {
namespace {

class Elementwise {
 public:
  /// Which input of the op each operand is. The other kind of operand is `number`.
  static constexpr int kNumber = -1;

  Elementwise(const Formula& formula, int a_input, int b_input, double number)
      : name(formula.name), formula_(&formula), input_of_{a_input, b_input}, number_(number) {}

  Tensor forward(const Tensor& x) const {
    require_real(name, x);
    Tensor result = Tensor::empty(x.shape(), x.dtype(), x.device());
    const bool x_is_a = input_of_[0] == 0;
    map<2>(formula_->value, result, {x_is_a ? Operand(x) : number_, x_is_a ? number_ : Operand(x)});
    return result;
  }

  Tensor forward(const Tensor& a, const Tensor& b) const {
    require_real(name, a);
    require_same_dtype(name, a, b);
    Tensor result = a.shape() == b.shape() ? Tensor::empty(a.shape(), a.dtype(), a.device())
                                           : Tensor::empty(broadcast(a.shape(), b.shape(), name),
                                                           a.dtype(), a.device());
    map<2>(formula_->value, result, {a, b});
    return result;
  }

  void save(SaveContext& tape) const {
    Reads reads = kNothing;
    for (int side = 0; side < 2; ++side) {
      if (needs_grad(tape, side)) reads = reads | formula_->derivatives[side].reads;
    }
    if ((reads & kA) != 0 && input_of_[0] != kNumber) tape.save_input(input_of_[0]);
    if ((reads & kB) != 0 && input_of_[1] != kNumber) tape.save_input(input_of_[1]);
    if ((reads & kResult) != 0) tape.save_output();
  }

  void backward(BackwardContext& pass) const {
    const bool needs_b = needs_grad(pass, 1);
    if (needs_grad(pass, 0)) send(pass, 0, needs_b ? pass.grad() : pass.take_grad());
    if (needs_b) send(pass, 1, pass.take_grad());
  }

  const char* name;

 private:
  bool needs_grad(const auto& context, int side) const {
    return input_of_[side] != kNumber && context.needs_grad(input_of_[side]);
  }

  void send(BackwardContext& pass, int side, Variable grad) const {
    const Derivative& derivative = formula_->derivatives[side];
    if (derivative.kernel != nullptr) {
      grad = is_recording() ? recorded(derivative, pass, grad)
                            : fused(derivative, pass, std::move(grad));
    }
    const Shape& shape = pass.input_shape(input_of_[side]);
    pass.send(input_of_[side], grad.shape() == shape ? std::move(grad) : sum_to(grad, shape));
  }

  Variable fused(const Derivative& derivative, const BackwardContext& pass, Variable grad) const {
    const auto operand = [&](int side, Reads which) {
      const bool is_saved = (derivative.reads & which) != 0 && input_of_[side] != kNumber;
      return is_saved ? Operand(pass.input_value(input_of_[side])) : number_;
    };
    const Operand result = (derivative.reads & kResult) != 0 ? pass.output_value() : Operand();
    const std::array operands{Operand(grad.value()), operand(0, kA), operand(1, kB), result};
    if (grad.is_exclusive()) {
      map(derivative.kernel, grad.value(), operands);
      return grad;
    }
    Tensor fresh = Tensor::empty(grad.shape(), grad.dtype(), grad.device());
    map(derivative.kernel, fresh, operands);
    return fresh;
  }

  Variable recorded(const Derivative& derivative, const BackwardContext& pass,
                    const Variable& grad) const {
    const auto operand = [&](int side, Reads which) -> Variable {
      if ((derivative.reads & which) == 0) return {};
      if (input_of_[side] == kNumber) return Tensor::full({}, number_, grad.dtype());
      return pass.input(input_of_[side]);
    };
    const Variable result = (derivative.reads & kResult) != 0 ? pass.output() : Variable();
    return derivative.recorded(grad, {operand(0, kA), operand(1, kB), result});
  }

  const Formula* formula_;
  std::array<int, 2> input_of_;
  double number_;
};

}  // namespace

Variable apply(const Formula& formula, const Variable& a, const Variable& b) {
  return run_op(Elementwise(formula, 0, 1, 0), a, b);
}

Variable apply(const Formula& formula, const Variable& a, double b) {
  return run_op(Elementwise(formula, 0, Elementwise::kNumber, b), a);
}

Variable apply(const Formula& formula, double a, const Variable& b) {
  return run_op(Elementwise(formula, Elementwise::kNumber, 0, a), b);
}

}  // namespace reel::detail
