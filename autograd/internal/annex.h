#pragma once

#include <memory>
#include <string>

#include <reel/autograd/internal/hook_list.h>
#include <reel/autograd/internal/properties.h>
#include <reel/autograd/internal/stored_gradient.h>
#include <reel/autograd/internal/table_store.h>
#include <reel/autograd/internal/training_weights.h>
#include <reel/autograd/node.h>

namespace reel::detail {

class Averager;
class Team;
struct Segment;

/// What a LossScaler leaves on its result. A pass that reaches one multiplies its seeds by the
/// factor, and divides each gradient again before it stores or shows it.
struct LossScale {
  double factor = 1;
  /// x times a number, in place if nobody can tell. The scaler brings it, as ops/ is above
  /// autograd/.
  Variable (*times)(Variable x, double number) = nullptr;

  explicit operator bool() const { return times != nullptr; }
};

/// All that most vertices never need: attributes, properties, hooks and a stored gradient.
/// Thread-safe, because graphs on several threads may share a leaf.
class Annex : public Attributes, public Pooled {
 public:
  HookList<GradientHook> gradient_hooks;
  HookList<ReduceHook> reduce_hooks;
  Properties properties;
  bool holds_average = false;  ///< In place of its own value, for a while.
  TrainingWeightsMark training_weights;
  std::weak_ptr<Averager> averager;  ///< The DataParallel that has it.
  std::weak_ptr<const Team> team;    ///< That averages its gradient only in the step.
  std::shared_ptr<TableStore> store;
  uint32_t moves = 0;  ///< How often a leaf has been given other memory.

  /// Of a node, and set before anybody else can see it.
  std::shared_ptr<const Segment> segment;
  size_t place_in_segment = 0;
  LossScale loss_scale;

  StoredGradient gradient;
  /// As `Variable::grad` and `set_grad` have it.
  Variable stored_gradient() { return gradient.shown(); }
  void replace_stored_gradient(Variable replacement) {
    const DType dtype = replacement.defined() ? replacement.dtype() : DType::f32;
    gradient.set(std::move(replacement), dtype);
  }

  /// A node stores its gradient only for as long as the variable that asked for it lives. That
  /// gradient may lead back to the node, which would otherwise be a cycle.
  void retain_for(const VariableImpl& variable) { retainer_.store(&variable); }
  void stop_retaining_for(const VariableImpl& variable);
  bool is_retaining() const { return retainer_.load() != nullptr; }
  bool is_retaining_for(const VariableImpl& variable) const {
    return retainer_.load() == &variable;
  }

 private:
  std::atomic<const VariableImpl*> retainer_ = nullptr;
};

inline Annex* find_annex(const Vertex& vertex) {
  return static_cast<Annex*>(vertex.annex.load(std::memory_order_acquire));
}

/// Makes it on first use.
Annex& annex_of(Vertex& vertex);

/// For error messages: "'fc1.weight'", "the result of exp" or "an unnamed [2, 3] variable".
std::string describe(const Vertex& vertex);
std::string describe(const Variable& variable);

[[noreturn]] void fail_misfit(const char* op, const char* source, const Vertex& vertex,
                              const Variable& gradient);

/// Throws unless `gradient` has the shape, dtype and device of the variable at `vertex`. `source`
/// says where it came from, as in "a hook".
[[gnu::always_inline]] inline void require_fitting_gradient(const char* op, const char* source,
                                                            const Vertex& vertex,
                                                            const Variable& gradient) {
  const auto fits = [&](const auto& given) {
    const auto is_like = [&](const auto& own) {
      return given.shape() == own.shape() && given.dtype() == own.dtype() &&
             given.device() == own.device();
    };
    if (vertex.is_node) return is_like(static_cast<const Node&>(vertex));
    const auto& leaf = static_cast<const VariableImpl&>(vertex);
    return leaf.value.defined() ? is_like(leaf.value) : is_like(leaf.rows);
  };
  const VariableImpl& impl = Access::impl(gradient);
  if (!(impl.value.defined() ? fits(impl.value) : fits(impl.rows))) {
    fail_misfit(op, source, vertex, gradient);
  }
}

/// Likewise for one that a program gives back, which for f16 may be f32, as under a loss scale.
void require_fitting_given_gradient(const char* op, const Variable& variable,
                                    const Variable& gradient);

}  // namespace reel::detail
