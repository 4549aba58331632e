// The sweep's ops in libtorch. reel_ops.cpp is the twin.

#include <ATen/Parallel.h>

#include "../libtorch_models.h"
#include "libtorch_further_ops.h"
#include "serve.h"

namespace {

using namespace in_libtorch;

Op op_of(const bench::Case& with) {
  if (Op further = further_op_of(with)) return further;
  const int64_t axis = with("axis", -1);
  const int64_t kernel = with("kernel");
  const int64_t stride = with("stride", 1);
  const int64_t padding = with("padding");
  const int64_t dilation = with("dilation", 1);
  const int64_t groups = with("groups", 1);
  const int64_t rows = with.inputs[0].shape[0];
  const int64_t columns = with.inputs[0].shape.back();
  const Tensor classes = at::tensor(bench::labels(rows, columns));
  const Tensor ids = at::tensor(bench::zipf_ids(with("ids"), rows, 1));
  const at::ScalarType dtype = with("bf16") != 0 ? at::kBFloat16 : at::kFloat;
  const Tensor mean = at::zeros(with.inputs.back().shape, dtype);
  const Tensor variance = at::ones(with.inputs.back().shape, dtype);
  const std::map<std::string, Op> ops{
      {"linear", [](const List& x) { return at::linear(x[0], x[1], x[2]); }},
      {"matmul", [](const List& x) { return at::matmul(x[0], x[1]); }},
      {"conv1d",
       [=](const List& x) {
         return at::conv1d(x[0], x[1], x[2], stride, padding, dilation, groups);
       }},
      {"conv2d",
       [=](const List& x) {
         return at::conv2d(x[0], x[1], x[2], stride, padding, dilation, groups);
       }},
      {"conv_transpose2d",
       [=](const List& x) { return at::conv_transpose2d(x[0], x[1], x[2], stride, padding); }},
      {"max_pool2d", [=](const List& x) { return at::max_pool2d(x[0], kernel, stride, padding); }},
      {"avg_pool2d", [=](const List& x) { return at::avg_pool2d(x[0], kernel, stride, padding); }},
      {"global_pool", [](const List& x) { return at::adaptive_avg_pool2d(x[0], {1, 1}); }},
      {"layer_norm", [=](const List& x) { return at::layer_norm(x[0], columns, x[1], x[2]); }},
      {"group_norm", [=](const List& x) { return at::group_norm(x[0], groups, x[1], x[2]); }},
      {"batch_norm",
       [=](const List& x) {
         return at::batch_norm(x[0], x[1], x[2], mean, variance, true, 0.1, 1e-5, false);
       }},
      {"softmax", [=](const List& x) { return at::softmax(x[0], axis); }},
      {"cross_entropy", [=](const List& x) { return at::cross_entropy_loss(x[0], classes); }},
      {"mse_loss", [](const List& x) { return at::mse_loss(x[0], x[1]); }},
      {"attention",
       [causal = with("causal") != 0](const List& x) {
         return at::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, causal);
       }},
      {"lstm_cell",
       [](const List& x) {
         return std::get<0>(at::lstm_cell(x[0], {x[1], x[2]}, x[3], x[4], x[5]));
       }},
      {"gru_cell", [](const List& x) { return at::gru_cell(x[0], x[1], x[2], x[3], x[4], x[5]); }},
      {"embedding", [=](const List& x) { return at::embedding(x[0], ids); }},
      {"add", [](const List& x) { return x[0] + x[1]; }},
      {"mul", [](const List& x) { return x[0] * x[1]; }},
      {"relu", [](const List& x) { return at::relu(x[0]); }},
      {"tanh", [](const List& x) { return at::tanh(x[0]); }},
      {"sigmoid", [](const List& x) { return at::sigmoid(x[0]); }},
      {"exp", [](const List& x) { return at::exp(x[0]); }},
      {"gelu", [](const List& x) { return at::gelu(x[0]); }},
      {"sum", [=](const List& x) { return x[0].sum(axis); }},
      {"max", [=](const List& x) { return at::amax(x[0], axis); }},
      {"var", [=](const List& x) { return at::var(x[0], at::IntArrayRef(axis)); }},
      {"concat", [=](const List& x) { return at::cat(x, axis); }},
      {"clone", [](const List& x) { return x[0].clone(at::MemoryFormat::Contiguous); }},
  };
  return ops.at(with.op);
}

class OneOp : public bench::Workload {
 public:
  explicit OneOp(const bench::Case& with) : inputs_(with.inputs), op_(op_of(with)) {
    for (const bench::Input& input : inputs_) {
      Tensor values = at::tensor(input.values(leaves_.size())).view(input.stored_shape()).clone();
      if (with("bf16") != 0) values = values.to(at::kBFloat16);
      if (input.has_any_layout() && values.dim() == 4 && with.takes_images())
        values = values.clone(at::MemoryFormat::ChannelsLast);
      leaves_.push_back(values.requires_grad_(!input.is_constant()));
    }
    const Tensor result = forward();
    if (!with.has_backward()) return;
    seed_ = filled(result.sizes(), 99).to(result.dtype());
    if (inputs_[0].has_any_layout()) seed_ = at::empty_like(result).copy_(seed_);
  }

  void step() override {
    for (const Tensor& leaf : leaves_) leaf.mutable_grad().reset();
    const Tensor result = forward();
    if (seed_.defined()) result.backward(seed_);
  }

  std::vector<double> results() override {
    step();
    const auto norm = [](const Tensor& x) { return x.to(at::kDouble).norm().item<double>(); };
    std::vector<double> norms{norm(forward())};
    for (const Tensor& leaf : leaves_) {
      if (leaf.grad().defined()) norms.push_back(norm(leaf.grad()));
    }
    return norms;
  }

 private:
  Tensor forward() const {
    List views = leaves_;
    for (size_t i = 0; i < views.size(); ++i) {
      if (inputs_[i].is_transposed()) views[i] = views[i].transpose(-2, -1);
      if (inputs_[i].is_stepped()) views[i] = views[i].slice(-1, 0, views[i].size(-1), 2);
    }
    return op_(views);
  }

  std::vector<bench::Input> inputs_;
  Op op_;
  List leaves_;
  Tensor seed_;
};

}  // namespace

int main() { return bench::serve<OneOp>(at::set_num_threads); }
