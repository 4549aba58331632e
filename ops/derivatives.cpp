#include <reel/ops/derivatives.h>

#include <reel/autograd/engine.h>
#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/conversions.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/ops/views.h>
#include <reel/tensor/random.h>

namespace reel {
namespace {

using detail::fail;
using Variables = std::vector<Variable>;

// A function that has been recorded at a point.
class Evaluation {
 public:
  Evaluation(const char* op, const DifferentiableFunction& function, const Variables& point,
             const DerivativeOptions& options)
      : op_(op), keeps_graph_(options.create_graph) {
    if (!function) fail("{}: the function is empty", op);
    if (point.empty()) fail("{}: there are no inputs; it needs at least one", op);
    for (const Variable& x : point) inputs_.push_back(own_copy(x));
    // Copies again, so that an in-place op in the function does not move the inputs.
    Variables arguments;
    for (const Variable& x : inputs_) arguments.push_back(clone(x));
    output_ = function(arguments);
    if (!output_.defined()) fail("{}: the function returned an undefined Variable", op);
  }

  const Variable& output() const { return output_; }

  Variables gradients() const {
    if (output_.shape().numel() != 1) {
      fail("{}: the function's output is {}; it must have one element", op_, output_.shape());
    }
    return product({output_}, {Tensor::ones(output_.shape(), output_.dtype(), output_.device())},
                   true);
  }

  Variables vjp(const Variables& outputs, const Variables& v) const {
    require_fitting(outputs, v);
    Variables results = product(outputs, v, keeps_graph_);
    for (Variable& result : results) result = clone(result);  // It may be v itself.
    return results;
  }

  // The gradients for a seed u are linear in u, and their derivative by it is the Jacobian. Any u
  // would do, except that ops treat a gradient of exactly 0 as a mask.
  Variable jvp(const Variables& v) const {
    require_fitting(inputs_, v);
    if (!is_floating(output_.dtype()))
      fail("{}: the function's output is {}; only floats have derivatives", op_, output_.dtype());
    Variable u = Generator(0).rand(output_.shape(), output_.dtype(), output_.device()) + 0.5;
    u.set_stop_gradient(false);
    const Variables gradients = product({output_}, {u}, true);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].stop_gradient() || !any(abs(gradients[i]) > 0).item<bool>()) continue;
      fail(
          "{}: the gradient of input {} was not recorded; write each op's backward in ordinary ops",
          op_, i);
    }
    return clone(gradients_of(gradients, {u}, v, keeps_graph_)[0]);
  }

  Variables jacobian(const Variable& output) const {
    const int64_t count = output.shape().numel();
    std::vector<Variables> rows(inputs_.size());
    for (int64_t element = 0; element < count; ++element) {
      const Tensor seed = Tensor::zeros({count}, output.dtype(), output.device());
      seed.slice(0, element, element + 1).fill(1);
      const Variables row = product({output}, {seed.reshape(output.shape())}, keeps_graph_);
      for (size_t i = 0; i < row.size(); ++i)
        rows[i].push_back(reshape(row[i], {row[i].shape().numel()}));
    }
    Variables blocks;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Shape shape = output.shape();
      for (const int64_t size : inputs_[i].shape()) shape.push_back(size);
      blocks.push_back(count == 0
                           ? Variable(Tensor::zeros(shape, inputs_[i].dtype(), inputs_[i].device()))
                           : detail::as_own_result(reshape(concat(rows[i], 0), shape)));
    }
    return blocks;
  }

 private:
  // A variable that nothing else uses, even if x is among the inputs twice.
  Variable own_copy(const Variable& x) const {
    detail::require_dense(op_, x, inputs_.size());
    if (!is_floating(x.dtype())) {
      fail("{}: input {} is {}; only floats have gradients", op_, inputs_.size(), x.dtype());
    }
    if (keeps_graph_ && !x.stop_gradient()) return clone(x);
    Variable leaf = x.detach();
    leaf.set_stop_gradient(false);
    return leaf;
  }

  void require_fitting(const Variables& values, const Variables& v) const {
    if (v.size() != values.size()) {
      fail("{}: got {} vectors for {} inputs; give one for each", op_, v.size(), values.size());
    }
    for (size_t i = 0; i < v.size(); ++i) {
      if (!v[i].defined()) fail("{}: v is an undefined Variable", op_);
      require_fitting_gradient(op_, "v", detail::Access::vertex(values[i]), v[i]);
    }
  }

  Variables product(const Variables& outputs, const Variables& v, bool create_graph) const {
    return gradients_of(outputs, inputs_, v, create_graph);
  }

  static Variables gradients_of(const Variables& outputs, const Variables& inputs,
                                const Variables& v, bool create_graph) {
    Variables roots;
    GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].stop_gradient()) continue;
      roots.push_back(outputs[i]);
      options.seeds.push_back(v[i]);
    }
    Variables results = roots.empty() ? Variables(inputs.size()) : grad(roots, inputs, options);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined())
        results[i] = Tensor::zeros(inputs[i].shape(), inputs[i].dtype(), inputs[i].device());
      results[i] = to_dense(results[i]);
    }
    return results;
  }

  const char* op_;
  bool keeps_graph_;
  EnableGrad recording_;
  Variables inputs_;
  Variable output_;
};

DifferentiableFunction of_a_list(const FunctionOfOne& function) {
  if (!function) return {};
  return [&function](const Variables& inputs) { return function(inputs[0]); };
}

}  // namespace

Variables jacobian(const DifferentiableFunction& function, const Variables& inputs,
                   const DerivativeOptions& options) {
  const Evaluation at("jacobian", function, inputs, options);
  return at.jacobian(at.output());
}

std::vector<Variables> hessian(const DifferentiableFunction& function, const Variables& inputs,
                               const DerivativeOptions& options) {
  const Evaluation at("hessian", function, inputs, options);
  std::vector<Variables> blocks;
  for (const Variable& gradient : at.gradients()) blocks.push_back(at.jacobian(gradient));
  return blocks;
}

Variables vjp(const DifferentiableFunction& function, const Variables& inputs, const Variable& v,
              const DerivativeOptions& options) {
  const Evaluation at("vjp", function, inputs, options);
  return at.vjp({at.output()}, {v});
}

Variable jvp(const DifferentiableFunction& function, const Variables& inputs, const Variables& v,
             const DerivativeOptions& options) {
  return Evaluation("jvp", function, inputs, options).jvp(v);
}

Variables hvp(const DifferentiableFunction& function, const Variables& inputs, const Variables& v,
              const DerivativeOptions& options) {
  const Evaluation at("hvp", function, inputs, options);
  return at.vjp(at.gradients(), v);  // The Hessian is symmetric.
}

Variable jacobian(const FunctionOfOne& function, const Variable& x,
                  const DerivativeOptions& options) {
  return jacobian(of_a_list(function), Variables{x}, options)[0];
}

Variable hessian(const FunctionOfOne& function, const Variable& x,
                 const DerivativeOptions& options) {
  return hessian(of_a_list(function), Variables{x}, options)[0][0];
}

Variable vjp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options) {
  return vjp(of_a_list(function), Variables{x}, v, options)[0];
}

Variable jvp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options) {
  return jvp(of_a_list(function), Variables{x}, Variables{v}, options);
}

Variable hvp(const FunctionOfOne& function, const Variable& x, const Variable& v,
             const DerivativeOptions& options) {
  return hvp(of_a_list(function), Variables{x}, Variables{v}, options)[0];
}

}  // namespace reel
