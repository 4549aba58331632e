#include <reel/autograd/engine.h>

#include <algorithm>
#include <span>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/plan.h>
#include <reel/base/internal/fail.h>

namespace reel {
namespace detail {
namespace {

class Pass;
constinit thread_local Pass* current_pass = nullptr;

class Pass {
 public:
  Pass(const char* op, bool retain_graph, bool create_graph)
      : op_(op),
        retain_graph_(retain_graph || create_graph),
        recording_(tracer.is_recording, create_graph),
        current_(current_pass, this) {}

  void backward(std::span<const Variable> roots, std::span<const Variable> seeds) {
    add_roots(roots, seeds);
    plan_.discover(0);
    run();
  }

  std::vector<Variable> grad(std::span<const Variable> outputs, std::span<const Variable> inputs,
                             const GradOptions& options) {
    stores_gradients_ = false;
    for (const Variable& variable : options.no_grad_vars) {
      plan_.cut(vertex_of(variable, "one of no_grad_vars"));
    }
    add_roots(outputs, options.seeds);
    // Nothing older than every input can lead to one, however long the history behind them is.
    uint64_t oldest = UINT64_MAX;
    for (const Variable& input : inputs) {
      oldest = std::min(oldest, vertex_needing_gradient(input, "an input").trace_id);
    }
    plan_.discover(oldest);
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
        gradients[i] = Tensor::zeros(inputs[i].shape(), inputs[i].dtype());
    }
    return gradients;
  }

  void at_end(std::function<void()> callback) { callbacks_.push_back(std::move(callback)); }

 private:
  Vertex& vertex_of(const Variable& variable, const char* role) const {
    if (!variable.defined()) fail("{}: {} is an undefined Variable", op_, role);
    return Access::vertex(variable);
  }

  Vertex& vertex_needing_gradient(const Variable& variable, const char* role) const {
    Vertex& vertex = vertex_of(variable, role);
    if (!vertex.wants_gradient()) {
      fail(
          "{}: {}, {}, has stop_gradient set; it must be a parameter or be computed from one, "
          "outside NoGrad",
          op_, role, describe(vertex));
    }
    return vertex;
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
      Vertex& root = vertex_needing_gradient(roots[i], "the root");
      Variable seed = !seeds.empty() && seeds[i].defined() ? seeds[i] : unit_seed(roots[i]);
      require_fitting_gradient(op_, "the seed", root, seed);
      const uint32_t step = plan_.add_root(root);
      if (step != Plan::kNone) plan_.step(step).sum.sum_grad(std::move(seed), UINT64_MAX);
    }
    root_steps_ = plan_.size();
  }

  Variable unit_seed(const Variable& root) const {
    if (root.value().numel() != 1) {
      fail(
          "{}: the root has shape {}; without a seed it needs one element, so take its sum or mean",
          op_, root.shape());
    }
    return Tensor::ones(root.shape(), root.dtype()).to(root.device());
  }

  void run() {
    plan_.require_runnable();
    // Roots that feed no other root. Each is listed before any runs, which would change the counts.
    for (uint32_t index = 0; index < root_steps_; ++index) {
      if (plan_.step(index).waiting_for == 0) push_ready(index);
    }
    while (!ready_.empty()) complete(pop_ready());
    // NOLINTNEXTLINE(modernize-loop-convert): a callback may add another.
    for (size_t i = 0; i < callbacks_.size(); ++i) std::exchange(callbacks_[i], nullptr)();
  }

  void push_ready(uint32_t index) {
    const Vertex& vertex = *plan_.step(index).vertex;
    // A leaf goes ahead of every node, so that its reduce hooks start as early as they can.
    ready_.push_back({vertex.is_node ? vertex.trace_id : UINT64_MAX, index});
    if (ready_.size() > 1) std::push_heap(ready_.begin(), ready_.end());
  }

  uint32_t pop_ready() {
    const uint32_t index = ready_.front().step;
    if (ready_.size() > 2) {
      std::pop_heap(ready_.begin(), ready_.end());
    } else {
      ready_.front() = ready_.back();  // A chain of ops never needs more.
    }
    ready_.pop_back();
    return index;
  }

  // All of this step's contributions have arrived.
  void complete(uint32_t index) {
    Plan::Step& step = plan_.step(index);
    if (!stores_gradients_ && !step.runs && !step.is_wanted) return;
    Vertex& vertex = *step.vertex;
    Variable gradient = step.sum.finish();
    Annex* annex = find_annex(vertex);
    if (gradient.defined()) {
      if (annex != nullptr) run_gradient_hooks(*annex, vertex, gradient);
      if (step.is_wanted) results_[index] = is_recording() ? gradient : gradient.detach();
      if (stores_gradients_ && !vertex.is_node) return store_in_leaf(vertex, std::move(gradient));
      if (stores_gradients_ && annex != nullptr && annex->is_retaining())
        annex->add_to_stored_gradient(gradient);
    }
    if (step.runs) run_node(static_cast<Node&>(vertex), plan_.targets(step), std::move(gradient));
  }

  void run_gradient_hooks(Annex& annex, const Vertex& vertex, Variable& gradient) const {
    annex.gradient_hooks.for_each([&](const GradientHook& hook) {
      Variable replacement = hook(gradient);
      if (!replacement.defined()) return;
      require_fitting_gradient(op_, "a hook", vertex, replacement);
      gradient = std::move(replacement);
    });
  }

  static void store_in_leaf(Vertex& vertex, Variable gradient) {
    Annex& annex = annex_of(vertex);
    annex.add_to_stored_gradient(std::move(gradient));
    annex.reduce_hooks.for_each([&](const ReduceHook& hook) {
      Variable leaf = Access::leaf(vertex);
      hook(leaf);
    });
  }

  void run_node(Node& node, std::span<const uint32_t> targets, Variable&& gradient) {
    if (gradient.defined()) {
      node.require_runnable();  // Again, because a hook may have changed something.
      BackwardContext context(plan_, node, targets.data(), std::move(gradient));
      node.backward(context);
    }
    if (!retain_graph_) node.release_saved();
    for (const uint32_t target : targets) {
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
  bool retain_graph_;
  bool stores_gradients_ = true;
  ScopedValue<bool> recording_;
  ScopedValue<Pass*> current_;
  ScratchVector<Variable> roots_;  // Keeps the graph alive, whatever a hook drops.
  uint32_t root_steps_ = 0;
  Plan plan_;
  ScratchVector<Ready> ready_;
  ScratchVector<Variable> results_;
  ScratchVector<std::function<void()>> callbacks_;
};

}  // namespace
}  // namespace detail

void Variable::backward(const BackwardOptions& options) const {
  detail::Pass("backward", options.retain_graph, options.create_graph).backward({this, 1}, {});
}

void backward(const std::vector<Variable>& roots, const std::vector<Variable>& seeds,
              const BackwardOptions& options) {
  detail::Pass("backward", options.retain_graph, options.create_graph).backward(roots, seeds);
}

std::vector<Variable> grad(const std::vector<Variable>& outputs,
                           const std::vector<Variable>& inputs, const GradOptions& options) {
  return detail::Pass("grad", options.retain_graph, options.create_graph)
      .grad(outputs, inputs, options);
}

void at_end_of_pass(std::function<void()> callback) {
  if (detail::current_pass == nullptr) {
    detail::fail("at_end_of_pass: no backward pass is running on this thread; call it from a hook");
  }
  if (!callback) detail::fail("at_end_of_pass: the callback is empty");
  detail::current_pass->at_end(std::move(callback));
}

}  // namespace reel
