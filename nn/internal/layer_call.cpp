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

// In a small graph that nobody else has. A pass then runs none of the parameter's hooks.
void lead_to_twin(Vertex& vertex, const Variable& parameter, const Variable& twin) {
  if (!vertex.is_node) return;
  for (Edge& edge : static_cast<Node&>(vertex).edges()) {
    if (edge.target.get() == &Access::vertex(parameter)) {
      edge.target = Ref<Vertex>::share(&Access::vertex(twin));
    } else if (edge.target) {
      lead_to_twin(*edge.target, parameter, twin);
    }
  }
}

Variable products_of_pairs(const Tensor& rows) { return matmul(rows, rows.transpose(1, 2)); }

}  // namespace

// Running statistics would move again when a sample goes through the layer alone.
bool LayerCall::can_follow(const nn::Layer& layer) {
  using namespace nn;
  if (const auto* norm = dynamic_cast<const BatchNorm*>(&layer))
    return !norm->is_training() && norm->running_mean().defined();
  if (dynamic_cast<const Normalization*>(&layer) != nullptr)
    return !layer.is_training() || layer.buffers().empty();
  return is_exactly<Linear, Embedding, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d,
                    ConvTranspose3d>(layer);
}

LayerCall::LayerCall(nn::Layer& layer, const Variable& input, const Variable& output)
    : layer_(&static_cast<nn::WeightedLayer&>(layer)),
      was_training_(layer.is_training()),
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
  for (const Variable& buffer : layer_->buffers()) total += buffer.value().version();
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
  const Autocast exact(DType::f32);
  Variable twin = parameter.detach();
  twin.set_stop_gradient(false);
  const auto of_sample = [&](const Tensor& x, int64_t sample) {
    return x.slice(0, sample, sample + 1).to(parameter.dtype()).to(parameter.device());
  };
  std::vector<Variable> each;
  for (int64_t sample = begin; sample < end; ++sample) {
    const Variable output = layer_->forward(of_sample(input_.value(), sample));
    lead_to_twin(Access::vertex(output), parameter, twin);
    each.push_back(widen(grad(output, twin, {.seeds = {of_sample(output_gradient_, sample)}})));
  }
  return stack(each);
}

// The gradient is a sum of outer products g_t x_t, so its squared norm is the sum over all pairs of
// positions of (g_s . g_t) (x_s . x_t). An id stands for a one-hot x.
Tensor LayerCall::squared_norms(const Variable& parameter) const {
  if (parameter.rank() != 2 || !is_exactly<nn::Linear, nn::Embedding>(*layer_)) return {};
  const bool is_linear = is_exactly<nn::Linear>(*layer_);
  const int64_t positions = output_.shape().part(1, output_.rank() - 1).numel();
  const int64_t rows = parameter.shape()[0];
  const int64_t most_positions =
      is_linear ? parameter.numel() / (rows + parameter.shape()[1] + 1) : rows / (positions + 1);
  if (positions > most_positions) return {};
  const int64_t count = output_.shape()[0];
  const int64_t step = kMostSampleElements / (positions * positions + 1) + 1;
  std::vector<Variable> squares;
  for (int64_t begin = 0; begin < count; begin += step) {
    const int64_t end = std::min(begin + step, count);
    const Variable pairs = products_of_pairs(gradient_rows(begin, end));
    const Variable terms =
        is_linear ? pairs * products_of_pairs(rows_of_samples(input_.value(), begin, end))
                  : where(ids(begin, end) == ids(begin, end).transpose(1, 2), pairs, 0);
    squares.push_back(sum(terms, {1, 2}));
  }
  return maximum(concat(squares), 0);
}

}  // namespace reel::detail
