// Per-sample gradients come from each layer's input and its output's gradient, which a hook on all
// of this thread's layer calls collects. A walk of the graph shows that no parameter is used
// elsewhere. Linear layers and embeddings have closed forms, also for the norms alone, and the
// other layers run again on one sample at a time.

#include <reel/nn/per_sample.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include <reel/autograd/engine.h>
#include <reel/base/scoped_value.h>
#include <reel/nn/internal/call_hook.h>
#include <reel/nn/internal/layer_call.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/shapes.h>

namespace reel::nn {
namespace {

using detail::LayerCall;
using detail::Node;
using detail::Vertex;

constexpr const char* kPerSample = "PerSampleGradients";

const Vertex* vertex_of(const Variable& x) { return &detail::Access::vertex(x); }

// One cast of a parameter may serve several ops, so it counts as the parameter.
const Vertex* behind_casts(const Vertex* vertex) {
  if (!vertex->is_node || std::string_view(static_cast<const Node*>(vertex)->name()) != "cast")
    return vertex;
  const Vertex* source = static_cast<const Node*>(vertex)->edges()[0].target.get();
  return source->is_node ? vertex : source;
}

// The ops from `root` back to `last`, each with a leaf that it reads.
using LeafUses = std::set<std::pair<const Node*, const Vertex*>>;
LeafUses uses_between(const Variable& root, const Vertex* last) {
  LeafUses uses;
  std::set<const Vertex*> seen{last};
  for (std::vector waiting{vertex_of(root)}; !waiting.empty();) {
    const Vertex* vertex = waiting.back();
    waiting.pop_back();
    if (!vertex->is_node || !seen.insert(vertex).second) continue;
    const auto* node = static_cast<const Node*>(vertex);
    for (const detail::Edge& edge : node->edges()) {
      if (!edge.target) continue;
      waiting.push_back(behind_casts(edge.target.get()));
      if (!waiting.back()->is_node) uses.emplace(node, waiting.back());
    }
  }
  return uses;
}

}  // namespace

struct PerSampleGradients::Batch {
  int64_t size() const { return losses.shape()[0]; }

  std::string name_of(const Variable& parameter) const {
    const auto found = std::ranges::find(parameters, vertex_of(parameter),
                                         [](const auto& each) { return vertex_of(each.value); });
    return found == parameters.end() ? "" : found->name;
  }

  std::vector<const LayerCall*> calls_with(const Variable& parameter) const {
    std::vector<const LayerCall*> found;
    for (const LayerCall& call : calls) {
      if (std::ranges::count(call.parameters(), vertex_of(parameter), vertex_of) > 0)
        found.push_back(&call);
    }
    return found;
  }

  void require_uses_in_calls() const {
    LeafUses uses = uses_between(losses, nullptr);
    for (const LayerCall& call : calls) {
      const Shape& shape = call.output().shape();
      const Shape& of_input = call.input().shape();
      const int least_rank = std::max(2, call.parameters()[0].rank());
      if (shape.rank() < least_rank || shape[0] != size() || of_input[0] != size()) {
        detail::fail(
            "{}: the layer of \"{}\" got the input {}, and there are {} losses; its first axis "
            "must "
            "be that of the samples",
            kPerSample, name_of(call.parameters()[0]), of_input, size());
      }
      for (const auto& use : uses_between(call.output(), vertex_of(call.input()))) {
        if (std::ranges::count(call.parameters(), use.second, vertex_of) > 0) uses.erase(use);
      }
    }
    for (const auto& [node, leaf] : uses) {
      for (const NamedParameter& parameter : parameters) {
        if (vertex_of(parameter.value) != leaf) continue;
        detail::fail(
            "{}: {} uses \"{}\" outside a call of a linear, convolution, embedding or "
            "normalization layer that takes no statistics over the batch; use such a layer, or "
            "freeze it",
            kPerSample, node->name(), parameter.name);
      }
    }
  }

  std::vector<Variable> output_gradients(const Tensor& seed) const {
    std::vector<Variable> outputs;
    outputs.reserve(calls.size());
    for (const LayerCall& call : calls) outputs.push_back(call.output());
    return grad({losses}, outputs, {.retain_graph = true, .allow_unused = true, .seeds = {seed}});
  }

  // The losses of half of the samples must not reach the rows of the others. The halves go by the
  // parity of a position's bits, so they follow no stride by which a model might pair samples.
  void require_samples_apart() const {
    std::vector<int64_t> others;
    std::vector<float> is_chosen(size(), 1);
    for (int64_t i = 0; i < size(); ++i) {
      if (std::popcount(static_cast<uint64_t>(i)) % 2 == 0) continue;
      others.push_back(i);
      is_chosen[i] = 0;
    }
    const Tensor rows = Tensor::from(others, {std::ssize(others)}, Device::cpu());
    const std::vector<Variable> gradients =
        output_gradients(Tensor::from(is_chosen, {size()}, losses.device()).to(losses.dtype()));
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!gradients[i].defined()) continue;
      if (!any(abs(index_select(gradients[i].to_dense(), 0, rows)) > 0).item<bool>()) continue;
      detail::fail(
          "{}: a sample's loss depends on another's row in the output {} of the layer of \"{}\"; "
          "the samples must stay apart, along the first axis",
          kPerSample, gradients[i].shape(), name_of(calls[i].parameters()[0]));
    }
  }

  Tensor gradients(const Variable& parameter, int64_t begin, int64_t end) const {
    Tensor total;
    for (const LayerCall* call : calls_with(parameter)) {
      if (begin == end) break;
      const Tensor term = call->gradients(parameter, begin, end);
      total = total.defined() ? (total + term).value() : term;
    }
    if (total.defined()) return total;
    Shape shape{end - begin};
    for (const int64_t each : parameter.shape()) shape.push_back(each);
    return Tensor::zeros(shape, detail::widened(parameter.dtype()), parameter.device());
  }

  void add_squared_norms(const Variable& parameter, const Tensor& sums) const {
    const std::vector<const LayerCall*> uses = calls_with(parameter);
    if (uses.empty() || size() == 0) return;
    const auto add = [&](const Tensor& part, const Tensor& squares) {
      part += squares.to(sums.device()).to(sums.dtype());
    };
    if (uses.size() == 1) {
      if (const Tensor squares = uses[0]->squared_norms(parameter); squares.defined())
        return add(sums, squares);
    }
    const int64_t step = detail::kMostSampleElements / (parameter.numel() + 1) + 1;
    for (int64_t begin = 0; begin < size(); begin += step) {
      const int64_t end = std::min(begin + step, size());
      const Tensor rows =
          gradients(parameter, begin, end).reshape({end - begin, parameter.numel()});
      add(sums.slice(0, begin, end), pow(norm(rows, 1), 2));
    }
  }

  std::vector<NamedParameter> parameters;  // The trainable ones.
  std::vector<LayerCall> calls;
  Variable losses;
};

PerSampleGradients::PerSampleGradients(const Module& model, const PerSampleOptions& options)
    : model_(&model), options_(options) {}
PerSampleGradients::PerSampleGradients(PerSampleGradients&& other) noexcept = default;
PerSampleGradients::~PerSampleGradients() = default;

Variable PerSampleGradients::compute(const std::function<Variable()>& losses) {
  if (!losses) detail::fail("{}: the function is empty", kPerSample);
  batch_ = {};
  auto next = std::make_unique<Batch>();
  next->parameters = model_->named_parameters();
  std::erase_if(next->parameters, [](const auto& each) { return each.value.stop_gradient(); });
  {
    const auto note = [&](Layer& layer, const Variable& input, const Variable& output) {
      if (!LayerCall::can_follow(layer) || output.stop_gradient()) return;
      LayerCall call(layer, input, output);
      const auto is_of_model = [&](const Variable& x) { return !next->name_of(x).empty(); };
      if (std::ranges::any_of(call.parameters(), is_of_model))
        next->calls.push_back(std::move(call));
    };
    const detail::CallHook hook = note;
    const detail::ScopedValue<const detail::CallHook*> scope(detail::call_hook, &hook);
    next->losses = losses();
  }
  detail::require_dense(kPerSample, next->losses);
  if (next->losses.rank() != 1) {
    detail::fail("{}: the losses are {}; they must be one for each sample, as from Reduction::none",
                 kPerSample, next->losses.shape());
  }
  next->require_uses_in_calls();
  if (next->calls.empty() || next->losses.stop_gradient())
    detail::fail("{}: the losses depend on no trainable parameter of the model", kPerSample);
  if (options_.checks_samples_apart && next->size() > 1) next->require_samples_apart();
  const std::vector<Variable> gradients =
      next->output_gradients(Tensor::ones_like(next->losses.value()));
  for (size_t i = 0; i < gradients.size(); ++i) next->calls[i].set_output_gradient(gradients[i]);
  batch_ = std::move(next);
  return batch_->losses;
}

const PerSampleGradients::Batch& PerSampleGradients::batch(const char* call) const {
  if (batch_ == nullptr) detail::fail("{}: {} needs a batch; call compute first", kPerSample, call);
  for (const LayerCall& each : batch_->calls) {
    if (!each.has_changed()) continue;
    detail::fail("{}: the layer of \"{}\", or its input, has been changed; call {} before that",
                 kPerSample, batch_->name_of(each.parameters()[0]), call);
  }
  return *batch_;
}

Tensor PerSampleGradients::of(const Variable& parameter) const {
  const Batch& own = batch("of");
  detail::require_dense(kPerSample, parameter);
  if (own.name_of(parameter).empty()) {
    detail::fail("{}: the variable of shape {} is not a trainable parameter of the model",
                 kPerSample, parameter.shape());
  }
  const Autocast exact(DType::f32);
  return own.gradients(parameter, 0, own.size());
}

Tensor PerSampleGradients::norms() const {
  const Batch& own = batch("norms");
  const Autocast exact(DType::f32);
  const Tensor sums =
      Tensor::zeros({own.size()}, detail::widened(own.losses.dtype()), own.losses.device());
  for (const NamedParameter& parameter : own.parameters)
    own.add_squared_norms(parameter.value, sums);
  return sqrt(sums);
}

void PerSampleGradients::backward_clipped(const SampleClipOptions& options) {
  const Batch& own = batch("backward_clipped");
  const double count = options.batch_size.value_or(static_cast<double>(own.size()));
  const double deviation = options.noise_multiplier * options.max_norm;
  const auto is_positive = [](double number) { return number > 0 && std::isfinite(number); };
  if (!is_positive(options.max_norm) || !is_positive(count) ||
      !(deviation == 0 || is_positive(deviation))) {
    detail::fail(
        "{}: got max_norm {}, a batch size of {} and noise_multiplier {}; all must be finite, the "
        "first two positive and the last not negative",
        kPerSample, options.max_norm, count, options.noise_multiplier);
  }
  const Tensor sizes = norms();
  const Variable factors = where(isfinite(sizes), minimum(options.max_norm / sizes, 1), NAN);
  std::vector<Variable> roots{own.losses};
  std::vector<Variable> seeds{cast(factors / count, own.losses.dtype())};
  for (const NamedParameter& parameter : own.parameters) {
    if (deviation == 0) break;
    const Variable& x = roots.emplace_back(parameter.value);
    const Tensor noise = options.generator == nullptr
                             ? Tensor::randn(x.shape(), x.dtype(), x.device())
                             : options.generator->randn(x.shape(), x.dtype(), x.device());
    seeds.push_back(noise * (deviation / count));
  }
  backward(roots, seeds);
  batch_ = {};
}

}  // namespace reel::nn
