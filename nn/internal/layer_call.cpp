#include <reel/nn/internal/layer_call.h>

#include <reel/autograd/engine.h>
#include <reel/nn/conv.h>
#include <reel/nn/embedding.h>
#include <reel/nn/linear.h>
#include <reel/nn/normalize.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>

namespace reel::detail {
namespace {

template <class... Kinds>
bool is_exactly(const nn::Layer& layer) {
  return ((typeid(layer) == typeid(Kinds)) || ...);
}

// A later in-place op moves x to another node, and leaves this one.
Variable at_its_present_node(const Variable& x) {
  if (x.is_leaf() || x.stop_gradient()) return x;
  return Access::result(x.value(), Ref<Vertex>::share(&Access::vertex(x)));
}

// [samples, positions, width].
Tensor rows_of_samples(const Tensor& x, int64_t begin, int64_t end) {
  const int64_t positions = x.shape().part(1, x.rank() - 1).numel();
  return x.slice(0, begin, end)
      .to(widened(x.dtype()))
      .reshape({end - begin, positions, x.shape()[-1]});
}

Variable products_of_pairs(const Tensor& rows) { return matmul(rows, rows.transpose(1, 2)); }

}  // namespace

// Running statistics would move again when a sample goes through the layer alone.
bool LayerCall::can_follow(const nn::Layer& layer) {
  using namespace nn;
  if (dynamic_cast<const Normalization*>(&layer) != nullptr)
    return !layer.is_training() || layer.buffers().empty();
  return is_exactly<Linear, Embedding, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d,
                    ConvTranspose3d>(layer);
}

LayerCall::LayerCall(nn::Layer& layer, const Variable& input, const Variable& output)
    : layer_(&static_cast<nn::WeightedLayer&>(layer)),
      autocast_(autocast_dtype()),
      input_(at_its_present_node(input)),
      output_(at_its_present_node(output)) {
  for (const Variable& own : {layer_->weight(), layer_->bias()}) {
    if (own.defined() && !own.stop_gradient()) parameters_.push_back(own);
  }
  version_ = version();
}

uint64_t LayerCall::version() const {
  uint64_t total = input_.value().version();
  for (const Variable& parameter : parameters_) total += parameter.value().version();
  return total;
}

void LayerCall::set_output_gradient(const Variable& gradient) {
  output_gradient_ = gradient.defined() ? gradient.to_dense() : Tensor::zeros_like(output_.value());
}

// [samples, positions, 1].
Tensor LayerCall::ids(int64_t begin, int64_t end) const {
  const Tensor own = input_.value().slice(0, begin, end).to(DType::i64).to(output_.device());
  return own.reshape({end - begin, own.numel() / (end - begin), 1});
}

Tensor LayerCall::gradient_rows(int64_t begin, int64_t end) const {
  Tensor rows = rows_of_samples(output_gradient_, begin, end);
  const auto* table = dynamic_cast<const nn::Embedding*>(layer_);
  const std::optional<int64_t> padding = table == nullptr ? std::nullopt : table->padding_id();
  if (!padding) return rows;
  return where(ids(begin, end) == *padding + (*padding < 0 ? table->weight().shape()[0] : 0), 0,
               rows);
}

Tensor LayerCall::gradients(const Variable& parameter, int64_t begin, int64_t end) const {
  if (!is_exactly<nn::Linear, nn::Embedding>(*layer_))
    return gradients_one_by_one(parameter, begin, end);
  const Tensor rows = gradient_rows(begin, end);
  if (parameter.rank() == 1) return sum(rows, 1);
  if (is_exactly<nn::Linear>(*layer_))
    return matmul(rows.transpose(1, 2), rows_of_samples(input_.value(), begin, end));
  const Shape tables{end - begin, parameter.shape()[0], parameter.shape()[1]};
  return scatter_add(Tensor::zeros({}, rows.dtype(), rows.device()).expand(tables), 1,
                     ids(begin, end).expand(rows.shape()), rows);
}

Tensor LayerCall::gradients_one_by_one(const Variable& parameter, int64_t begin,
                                       int64_t end) const {
  const EnableGrad recording;
  const Autocast precision(autocast_);
  std::vector<Variable> each;
  for (int64_t sample = begin; sample < end; ++sample) {
    const Variable output = layer_->forward(input_.value().slice(0, sample, sample + 1));
    each.push_back(
        widen(grad(output, parameter, {.seeds = {output_gradient_.slice(0, sample, sample + 1)}})));
  }
  return stack(each);
}

// The gradient is a sum of outer products g_t x_t, so its squared norm is the sum over all pairs of
// positions of (g_s . g_t) (x_s . x_t). An id stands for a one-hot x.
Tensor LayerCall::squared_norms(const Variable& parameter) const {
  const int64_t count = output_.shape()[0];
  if (parameter.rank() != 2 || !is_exactly<nn::Linear, nn::Embedding>(*layer_)) return {};
  const int64_t positions = output_.shape().part(1, output_.rank() - 1).numel();
  if (positions > parameter.numel() / (parameter.shape()[0] + parameter.shape()[1] + 1)) return {};
  const Variable of_gradients = products_of_pairs(gradient_rows(0, count));
  const Variable terms =
      is_exactly<nn::Linear>(*layer_)
          ? of_gradients * products_of_pairs(rows_of_samples(input_.value(), 0, count))
          : where(ids(0, count) == ids(0, count).transpose(1, 2), of_gradients, 0);
  return maximum(sum(terms, {1, 2}), 0);
}

}  // namespace reel::detail
