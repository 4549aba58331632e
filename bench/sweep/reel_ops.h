#pragma once

// Single ops in Reel, through its public interface. libtorch_ops.cpp and torch_side.py are twins.

#include "../reel_models.h"
#include "serve.h"

namespace in_reel {

using List = std::vector<Variable>;
using Op = std::function<Variable(const List&)>;

inline DType dtype_for(const bench::Input& input, const bench::Case& with) {
  return with("bf16") != 0 && !input.stays_f32() ? DType::bf16 : DType::f32;
}

/// On q, k and v as one projection [batch, length, 3, heads, width] leaves them.
inline Variable packed_attention(const Variable& x) {
  const std::vector qkv = unbind(permute(x, {2, 0, 3, 1, 4}));
  return flatten(transpose(attention(qkv[0], qkv[1], qkv[2], {.causal = true}), 1, 2), 2);
}

/// Of matrices that are twice as wide as tall, it is positive definite and well conditioned.
inline Variable gram(const Variable& x) { return matmul(x, transpose(x, -2, -1)); }

inline Op op_of(const bench::Case& with) {
  const int axis = with("axis", -1);
  const int kernel = with("kernel");
  const int stride = with("stride", 1);
  const int padding = with("padding");
  const ConvOptions conv{stride, padding, with("dilation", 1), with("groups", 1)};
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const Tensor classes = labels({rows}, columns);
  const Tensor ids = Tensor::from(bench::zipf_ids(with("ids"), rows, 1), {with("ids")});
  const DType dtype = dtype_for(with.inputs.back(), with);
  const auto bias = [](const List& x) { return x.size() > 2 ? x[2] : Variable(); };
  const Shape of_last = Shape(with.inputs.back().shape);
  const Variable mean = Tensor::zeros(of_last, dtype);
  const Variable variance = Tensor::ones(of_last, dtype);
  const std::map<std::string, Op> ops{
      {"linear", [](const List& x) { return linear(x[0], x[1], x[2]); }},
      {"matmul", [](const List& x) { return matmul(x[0], x[1]); }},
      {"conv1d", [=](const List& x) { return conv1d(x[0], x[1], x[2], conv); }},
      {"conv2d", [=](const List& x) { return conv2d(x[0], x[1], bias(x), conv); }},
      {"conv_transpose2d",
       [=](const List& x) { return conv_transpose2d(x[0], x[1], x[2], {stride, padding}); }},
      {"max_pool2d", [=](const List& x) { return max_pool2d(x[0], kernel, {stride, padding}); }},
      {"avg_pool2d", [=](const List& x) { return avg_pool2d(x[0], kernel, {stride, padding}); }},
      {"global_pool", [](const List& x) { return adaptive_avg_pool2d(x[0], 1); }},
      {"layer_norm", [](const List& x) { return layer_norm(x[0], x[1], x[2]); }},
      {"group_norm", [=](const List& x) { return group_norm(x[0], conv.groups, x[1], x[2]); }},
      {"batch_norm",
       [=](const List& x) {
         return batch_norm(x[0], mean, variance, x[1], x[2], {.training = true});
       }},
      {"softmax", [=](const List& x) { return softmax(x[0], axis); }},
      {"cross_entropy", [=](const List& x) { return cross_entropy(x[0], classes); }},
      {"mse_loss", [](const List& x) { return mse_loss(x[0], x[1]); }},
      {"attention", [causal = with("causal") != 0](
                        const List& x) { return attention(x[0], x[1], x[2], {.causal = causal}); }},
      {"packed_attention", [](const List& x) { return packed_attention(x[0]); }},
      {"lstm_cell",
       [](const List& x) { return lstm_cell(x[0], {x[1], x[2]}, x[3], x[4], x[5]).h; }},
      {"gru_cell", [](const List& x) { return gru_cell(x[0], x[1], x[2], x[3], x[4], x[5]); }},
      {"embedding", [=](const List& x) { return embedding(x[0], ids); }},
      {"add", [](const List& x) { return x[0] + x[1]; }},
      {"mul", [](const List& x) { return x[0] * x[1]; }},
      {"relu", [](const List& x) { return relu(x[0]); }},
      {"tanh", [](const List& x) { return tanh(x[0]); }},
      {"sigmoid", [](const List& x) { return sigmoid(x[0]); }},
      {"exp", [](const List& x) { return exp(x[0]); }},
      {"gelu", [](const List& x) { return gelu(x[0]); }},
      {"gelu_tanh", [](const List& x) { return gelu_tanh(x[0]); }},
      {"sum", [=](const List& x) { return sum(x[0], axis); }},
      {"max", [=](const List& x) { return max(x[0], axis); }},
      {"var", [=](const List& x) { return var(x[0], axis); }},
      {"concat", [=](const List& x) { return concat(x, axis); }},
      {"clone", [](const List& x) { return clone(x[0]); }},
      {"transpose", [](const List& x) { return flatten(transpose(x[0], 0, 1)); }},
      {"solve", [](const List& x) { return solve(gram(x[0]), x[1]); }},
      {"inverse", [](const List& x) { return inverse(gram(x[0])); }},
      {"cholesky", [](const List& x) { return cholesky(gram(x[0])); }},
      {"logdet", [](const List& x) { return logdet(gram(x[0])); }},
  };
  return ops.at(with.op);
}

class OneOp : public bench::Workload {
 public:
  /// Without an `op`, it is the one that `op_of` gives.
  explicit OneOp(const bench::Case& with, const Op& op = {})
      : inputs_(with.inputs), op_(op ? op : op_of(with)) {
    for (const bench::Input& input : inputs_) {
      Tensor values = Tensor::from(input.values(leaves_.size()), Shape(input.stored_shape()))
                          .to(dtype_for(input, with));
      if (input.has_any_layout() && values.rank() == 4 && with.takes_images())
        values = values.to(MemoryFormat::channels_last);
      leaves_.push_back(input.is_constant() ? Variable(values) : parameter(std::move(values)));
    }
    const Variable result = forward().detach();
    if (!with.has_backward()) return;
    const Tensor seed =
        inputs_[0].has_any_layout() ? (result * 0).value() : Tensor::empty_like(result.value());
    seed.copy_from(filled(result.shape(), 99));
    seeds_ = {seed};
  }

  void step() override {
    for (Variable& leaf : leaves_) leaf.clear_grad();
    const Variable result = forward();
    if (!seeds_.empty()) backward({result}, seeds_);
  }

  std::vector<double> results() override {
    step();
    const auto size = [](const Variable& x) { return norm(cast(x, DType::f64)).item(); };
    std::vector<double> norms{size(forward())};
    for (const Variable& leaf : leaves_) {
      if (leaf.grad().defined()) norms.push_back(size(leaf.grad()));
    }
    return norms;
  }

  /// The result, and the gradient of each input that has one. Unlike a step, it stores none.
  List outputs() const {
    List varied = leaves_;
    std::erase_if(varied, [](const Variable& leaf) { return leaf.stop_gradient(); });
    const Variable result = forward();
    List all = grad({result}, varied, {.seeds = seeds_});
    all.insert(all.begin(), result.detach());
    return all;
  }

 private:
  Variable forward() const {
    List views = leaves_;
    for (size_t i = 0; i < views.size(); ++i) {
      if (inputs_[i].is_transposed()) views[i] = transpose(views[i], -2, -1);
      if (inputs_[i].is_stepped()) views[i] = slice(views[i], -1, 0, views[i].shape()[-1], 2);
    }
    return op_(views);
  }

  std::vector<bench::Input> inputs_;
  Op op_;
  List leaves_, seeds_;
};

}  // namespace in_reel
