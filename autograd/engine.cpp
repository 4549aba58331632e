#include <reel/autograd/engine.h>

#include <algorithm>
#include <optional>
#include <span>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/mixing.h>
#include <reel/autograd/internal/outlet.h>
#include <reel/autograd/internal/passes.h>
#include <reel/autograd/internal/plan.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/segment.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace detail {
namespace {

constexpr const char* kAdviceForRoots = "If it is a gradient, take it with create_graph";
constexpr const char* kAdviceForInputs =
    "To differentiate by data, call set_stop_gradient(false) before its first use";
constexpr const char* kAdviceForFrozen = "It is frozen; set trainable, or call freeze(false)";

class Pass;
constinit thread_local Pass* current_pass = nullptr;

class Pass {
 public:
  Pass(const char* op, const BackwardOptions& options, bool is_minimizing = false)
      : op_(op),
        is_minimizing_(is_minimizing),
        retain_graph_(options.retain_graph || options.create_graph),
        recording_(tracer.is_recording, options.create_graph),
        current_(current_pass, this),
        plan_(options.accumulator) {
    // One that an op's backward starts carries on with that op's gradient.
    if (outer_ == nullptr || outer_->is_in_a_hook_) return;
    scale_ = outer_->scale_;
    is_minimizing_ |= outer_->is_minimizing_;
  }

  void backward(std::span<const Variable> roots, std::span<const Variable> seeds,
                std::span<const Variable> left_out = {}) {
    cut(left_out, "a variable to leave out");
    add_roots(roots, seeds);
    plan_.discover(0);
    take_up_loss_scale();
    run();
  }

  std::vector<Variable> grad(std::span<const Variable> outputs, std::span<const Variable> inputs,
                             const GradOptions& options) {
    stores_gradients_ = false;
    cut(options.no_grad_vars, "one of no_grad_vars");
    add_roots(outputs, options.seeds);
    // Nothing older than every input can lead to one, however long the history behind them is.
    uint64_t oldest = UINT64_MAX;
    for (const Variable& input : inputs) {
      const Vertex& vertex = vertex_needing_gradient(input, "an input", kAdviceForInputs);
      oldest = std::min(oldest, input.is_leaf() ? 0 : vertex.trace_id);
    }
    plan_.discover(oldest);
    const double own_scale = take_up_loss_scale();
    ScratchVector<uint32_t> wanted;
    for (const Variable& input : inputs) {
      wanted.push_back(plan_.find(Access::vertex(input)));
      if (wanted.back() != Plan::kNone) {
        plan_.step(wanted.back()).is_wanted = true;
      } else if (!options.allow_unused) {
        fail_unused(input);
      }
    }
    plan_.keep_only_wanted();
    results_.resize(plan_.size());
    run();

    std::vector<Variable> gradients(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted[i] == Plan::kNone) continue;
      gradients[i] = results_[wanted[i]];
      // The ops on the way sent nothing, which means zero.
      if (!gradients[i].defined())
        gradients[i] = Tensor::zeros(inputs[i].shape(), inputs[i].dtype(), inputs[i].device());
      if (own_scale != 1)
        gradients[i] = in_dtype(times(gradients[i], 1 / own_scale), inputs[i].dtype());
    }
    return gradients;
  }

  PassMarks marks() const { return {scale_ ? scale_.factor : 0, is_minimizing_}; }

  void at_end(std::function<void()> callback) { callbacks_.push_back(std::move(callback)); }
  void at_end(std::shared_ptr<PassListener> listener) {
    if (std::find(listeners_.begin(), listeners_.end(), listener) == listeners_.end()) {
      listeners_.push_back(std::move(listener));
    }
  }

 private:
  Vertex& vertex_of(const Variable& variable, const char* role) const {
    if (!variable.defined()) fail("{}: {} is an undefined Variable", op_, role);
    return Access::vertex(variable);
  }

  void cut(std::span<const Variable> variables, const char* role) {
    for (const Variable& variable : variables) plan_.cut(vertex_of(variable, role));
  }

  Vertex& vertex_needing_gradient(const Variable& variable, const char* role,
                                  const char* advice) const {
    Vertex& vertex = vertex_of(variable, role);
    if (vertex.wants_gradient()) return vertex;
    const bool is_frozen = !vertex.stop_gradient.load(std::memory_order_relaxed);
    fail(
        "{}: {}, {}, has stop_gradient set; it must be a trainable parameter or be computed from "
        "one, outside NoGrad. {}",
        op_, role, describe(vertex), is_frozen ? kAdviceForFrozen : advice);
  }

  [[noreturn]] static void fail_unused(const Variable& input) {
    fail("grad: the outputs do not depend on {}; set allow_unused to get an undefined gradient",
         describe(input));
  }

  void add_roots(std::span<const Variable> roots, std::span<const Variable> seeds) {
    if (roots.empty()) fail("{}: there is no root to start from", op_);
    if (!seeds.empty() && seeds.size() != roots.size()) {
      fail("{}: got {} seeds for {} roots; give one for each, or none", op_, seeds.size(),
           roots.size());
    }
    roots_.assign(roots.begin(), roots.end());
    for (size_t i = 0; i < roots.size(); ++i) {
      Vertex& root = vertex_needing_gradient(roots[i], "the root", kAdviceForRoots);
      Variable seed = !seeds.empty() && seeds[i].defined() ? seeds[i] : unit_seed(roots[i]);
      require_fitting_gradient(op_, "the seed", root, seed);
      const uint32_t step = plan_.add_root(root);
      if (step != Plan::kNone) plan_.add(plan_.step(step), std::move(seed));
    }
    root_steps_ = plan_.size();
  }

  Variable unit_seed(const Variable& root) const {
    if (root.shape().numel() != 1) {
      fail(
          "{}: the root has shape {}; without a seed it needs one element, so take its sum or mean",
          op_, root.shape());
    }
    return Tensor::ones(root.shape(), root.dtype(), root.device());
  }

  // Scaling the seeds, and not the loss, keeps every gradient at one scale however the loss was
  // used, so any factor gives the right result. Returns what it multiplied them by.
  double take_up_loss_scale() {
    const LossScale own = plan_.least_loss_scale();
    if (!own) return 1;
    scale_ = {scale_.factor * own.factor, own.times};
    for (uint32_t index = 0; index < root_steps_; ++index) {
      Plan::Step& step = plan_.step(index);
      const DType dtype = dtype_at(*step.vertex);
      plan_.add(step, in_dtype(times(step.sum.finish(), own.factor), dtype));
    }
    return own.factor;
  }

  // In f32 if it is f16 or bf16.
  Variable times(Variable gradient, double factor) const {
    const DType dtype = widened(gradient.dtype());
    return merged(scale_.times(in_dtype(std::move(gradient), dtype), factor));
  }

  Variable at_true_size(Variable gradient) const {
    return scale_.factor == 1 ? std::move(gradient) : times(std::move(gradient), 1 / scale_.factor);
  }

  void run() {
    plan_.require_runnable();
    // Roots that feed no other root. Each is listed before any runs, which would change the counts.
    for (uint32_t index = 0; index < root_steps_; ++index) {
      if (plan_.step(index).waiting_for == 0) push_ready(index);
    }
    while (next_.step != Plan::kNone || !ready_.empty()) complete(pop_ready());
    is_in_a_hook_ = true;
    // NOLINTNEXTLINE(modernize-loop-convert): a callback may add another.
    for (size_t i = 0; i < callbacks_.size(); ++i) std::exchange(callbacks_[i], nullptr)();
    for (const auto& listener : std::exchange(listeners_, {})) listener->on_end_of_pass();
  }

  void push_ready(uint32_t index) {
    const Vertex& vertex = *plan_.step(index).vertex;
    // A leaf goes ahead of every node, so that its reduce hooks start as early as they can.
    Ready fresh{vertex.is_node ? vertex.trace_id : UINT64_MAX, index};
    if (next_.step == Plan::kNone && ready_.empty()) {
      next_ = fresh;
      return;
    }
    if (next_.step != Plan::kNone && next_ < fresh) std::swap(next_, fresh);
    ready_.push_back(fresh);
    std::push_heap(ready_.begin(), ready_.end());
  }

  uint32_t pop_ready() {
    if (next_.step != Plan::kNone) return std::exchange(next_.step, Plan::kNone);
    std::pop_heap(ready_.begin(), ready_.end());
    const uint32_t index = ready_.back().step;
    ready_.pop_back();
    return index;
  }

  // All of this step's contributions have arrived.
  void complete(uint32_t index) {
    plan_.prefetch_after(index);
    Plan::Step& step = plan_.step(index);
    if (step.runs && !step.is_wanted && !needs_labels_ && find_annex(*step.vertex) == nullptr) {
      auto& node = static_cast<Node&>(*step.vertex);
      run_backward(step, node, step.sum.finish());
      return retire(step);
    }
    if (stores_gradients_ || step.runs || step.is_wanted) complete_with_extras(index);
  }

  [[gnu::noinline]] void complete_with_extras(uint32_t index) {
    Plan::Step& step = plan_.step(index);
    Vertex& vertex = *step.vertex;
    Annex* annex = find_annex(vertex);
    std::optional<LabelScope> labels;
    if (plan_.is_watched() ||
        (needs_labels_ && vertex.is_node && static_cast<Node&>(vertex).label()))
      add_labels_of(vertex, labels.emplace());
    Variable gradient = step.sum.finish();
    if (gradient.defined()) {
      if (annex != nullptr) run_gradient_hooks(*annex, vertex, gradient);
      if (plan_.is_watched()) watch_gradient(nullptr, vertex, gradient);
      if (step.is_wanted) results_[index] = is_recording() ? gradient : gradient.detach();
      if (stores_gradients_ && !vertex.is_node) return store_in_leaf(vertex, std::move(gradient));
      if (stores_gradients_ && annex != nullptr && annex->is_retaining())
        annex->gradient.add(at_true_size(gradient), gradient.dtype(), {}, marks());
      if (step.runs) run_backward_with_extras(step, annex, std::move(gradient));
    }
    if (!step.runs) return;
    if (annex != nullptr && !retain_graph_) annex->segment = nullptr;
    retire(step);
  }

  // Its forward op's labels, and the parameters that it is or that its op read.
  static void add_labels_of(const Vertex& vertex, LabelScope& labels) {
    if (!vertex.is_node) return labels.add_parameter(vertex);
    const auto& node = static_cast<const Node&>(vertex);
    labels.add_all(node.label());
    labels.add_parameter(node);
    for (const Edge& edge : node.edges()) {
      if (edge.target) labels.add_parameter(*edge.target);
    }
  }

  void run_gradient_hooks(Annex& annex, const Vertex& vertex, Variable& gradient) {
    annex.gradient_hooks.for_each([&](const GradientHook& hook) {
      const ScopedValue<bool> in_a_hook(is_in_a_hook_, true);
      const Variable replacement = scale_.factor == 1 ? run_hook(hook, vertex, gradient)
                                                      : run_unscaled(hook, vertex, gradient);
      if (!replacement.defined()) return;
      require_fitting_gradient(op_, "a hook", vertex, replacement);
      gradient = merged(replacement);
    });
  }

  Variable run_hook(const GradientHook& hook, const Vertex& vertex,
                    const Variable& gradient) const {
    const uint64_t version = stored_values(gradient).version();
    Variable replacement = hook(gradient);
    if (stored_values(gradient).version() == version) return replacement;
    fail(
        "{}: a hook wrote to the gradient of {}, whose memory other gradients may share; return a "
        "new one instead",
        op_, describe(vertex));
  }

  // An overflow has no true size, and a hook could hide it from the scaler. f16 is shown as f32,
  // since the scale is there because f16 cannot hold the true size.
  Variable run_unscaled(const GradientHook& hook, const Vertex& vertex,
                        const Variable& gradient) const {
    if (scale_.factor > 1 && !squares_of(gradient).is_finite()) return {};
    const DType own = gradient.dtype();
    const DType shown = own == DType::f16 ? DType::f32 : own;
    Variable replacement = run_hook(hook, vertex, in_dtype(at_true_size(gradient), shown));
    if (!replacement.defined() || (replacement.dtype() != shown && replacement.dtype() != own))
      return replacement;
    return in_dtype(times(std::move(replacement), scale_.factor), own);
  }

  void store_in_leaf(Vertex& vertex, Variable gradient) {
    Annex& annex = annex_of(vertex);
    const auto& impl = static_cast<const VariableImpl&>(vertex);
    require_fitting_gradient(op_, "a graph from before Module::to", vertex, gradient);
    const DType dtype = gradient.dtype();
    if (annex.is_parameter && !is_minimizing_) annex.gradient.drop_left_overs();
    annex.gradient.add(at_true_size(std::move(gradient)), dtype, impl.value, marks());
    const ScopedValue<bool> in_a_hook(is_in_a_hook_, true);
    annex.reduce_hooks.for_each([&](const ReduceHook& hook) {
      Variable leaf = Access::variable(vertex);
      hook(leaf);
    });
  }

  void run_backward_with_extras(Plan::Step& step, const Annex* annex, Variable&& gradient) {
    auto& node = static_cast<Node&>(*step.vertex);
    const bool is_recomputed = annex != nullptr && annex->segment != nullptr;
    const Ref<Vertex> twin = is_recomputed ? replays_.take_twin(node) : Ref<Vertex>();
    Node& holder = is_recomputed ? static_cast<Node&>(*twin) : node;
    const auto run = [&] { run_backward(step, holder, std::move(gradient)); };
    plan_.is_watched() && dynamic_cast<Outlet*>(&node) == nullptr ? watch_backward(node, run)
                                                                  : run();
    if (is_recomputed) holder.release_saved();
  }

  void watch_backward(const Node& node, FunctionRef<void()> run) {
    watch_work((node.name() + std::string("_grad")).c_str(), run);
    // What it added in place went past `send`.
    for (const uint32_t index : plan_.take_lent()) {
      const Plan::Step& target = plan_.step(index);
      if (target.sum.dense_so_far().defined())
        watch_gradient(&node, *target.vertex, target.sum.dense_so_far());
    }
  }

  [[gnu::always_inline]] void run_backward(Plan::Step& step, Node& holder, Variable&& gradient) {
    if (!gradient.defined()) return;
    auto& node = static_cast<Node&>(*step.vertex);
    node.require_runnable();  // Again, because a hook may have changed something.
    if (!gradient.is_dense() && !node.takes_sparse_grad()) gradient = densified(gradient);
    BackwardContext context(plan_, node, holder, plan_.targets(step).data(), std::move(gradient));
    node.is_widened() ? context.run_widened() : node.backward(context);
  }

  // This step's node has sent all that it will.
  [[gnu::always_inline]] void retire(Plan::Step& step) {
    if (!retain_graph_) static_cast<Node*>(step.vertex)->release_saved();
    for (const uint32_t target : plan_.targets(step)) {
      if (target != Plan::kNone && --plan_.step(target).waiting_for == 0) push_ready(target);
    }
  }

  // Descending trace id; ids from different threads may tie, and then the first found goes first.
  struct Ready {
    uint64_t priority;
    uint32_t step;
    bool operator<(const Ready& other) const {
      return priority != other.priority ? priority < other.priority : step > other.step;
    }
  };

  const char* op_;
  const Pass* outer_ = current_pass;
  LossScale scale_;  // That its gradients carry.
  bool is_minimizing_, is_in_a_hook_ = false;
  bool retain_graph_;
  bool stores_gradients_ = true;
  ScopedValue<bool> recording_;
  ScopedValue<Pass*> current_;
  RoleScope role_{OpRole::backward};
  WithoutAutocast as_recorded_;
  ScratchVector<Variable> roots_;  // Keeps the graph alive, whatever a hook drops.
  uint32_t root_steps_ = 0;
  Plan plan_;
  bool needs_labels_ = plan_.is_watched() || is_recording();  // For a trace, or for new nodes.
  Replays replays_;
  Ready next_{0, Plan::kNone};  // Ahead of the whole heap. A chain of ops needs no more.
  ScratchVector<Ready> ready_;
  ScratchVector<Variable> results_;
  ScratchVector<std::function<void()>> callbacks_;
  ScratchVector<std::shared_ptr<PassListener>> listeners_;
};

}  // namespace
}  // namespace detail

void Variable::backward(const BackwardOptions& options) const {
  detail::Pass("backward", options).backward({this, 1}, {});
}

void backward(const std::vector<Variable>& roots, const std::vector<Variable>& seeds,
              const BackwardOptions& options) {
  detail::Pass("backward", options).backward(roots, seeds);
}

void detail::minimizing_pass(const char* op, const Variable& root,
                             std::span<const Variable> left_out, const BackwardOptions& options) {
  Pass(op, options, /*is_minimizing=*/true).backward({&root, 1}, {}, left_out);
}

void detail::store_mean(const Variable& leaf, Variable mean) {
  StoredGradient& stored = annex_of(Access::vertex(leaf)).gradient;
  if (!mean.defined()) return stored.set({}, leaf.dtype());
  mean = laid_out_like(Access::impl(leaf).value, merged(mean));
  if (current_pass == nullptr && stored.exact().defined())
    return stored.rewrite(std::move(mean), leaf.dtype());
  stored.rewrite(std::move(mean), leaf.dtype(),
                 current_pass == nullptr ? PassMarks() : current_pass->marks());
}

std::vector<Variable> grad(const std::vector<Variable>& outputs,
                           const std::vector<Variable>& inputs, const GradOptions& options) {
  return detail::Pass("grad", {options.retain_graph, options.create_graph, options.accumulator})
      .grad(outputs, inputs, options);
}

void at_end_of_pass(std::function<void()> callback) {
  if (detail::current_pass == nullptr) {
    detail::fail("at_end_of_pass: no backward pass is running on this thread; call it from a hook");
  }
  if (!callback) detail::fail("at_end_of_pass: the callback is empty");
  detail::current_pass->at_end(std::move(callback));
}

void detail::tell_at_end_of_pass(std::shared_ptr<PassListener> listener) {
  current_pass->at_end(std::move(listener));
}

}  // namespace reel
