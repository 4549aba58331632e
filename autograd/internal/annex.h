#pragma once

#include <memory>
#include <mutex>
#include <string>

#include <reel/autograd/internal/hook_list.h>
#include <reel/autograd/internal/lagging_table.h>
#include <reel/autograd/internal/properties.h>
#include <reel/autograd/node.h>

namespace reel::detail {

class Averager;
class RemoteTable;
struct Labels;
struct Segment;

/// All that most vertices never need: attributes, properties, hooks, tags and a stored gradient.
/// Thread-safe, because graphs on several threads may share a leaf.
class Annex : public Attributes, public Pooled {
 public:
  HookList<GradientHook> gradient_hooks;
  HookList<ReduceHook> reduce_hooks;
  Properties properties;
  bool holds_average = false;  ///< In place of its own value, for a while.
  std::weak_ptr<Averager> averager;  ///< The DataParallel that has it.
  std::shared_ptr<RemoteTable> remote_table;
  std::unique_ptr<LaggingTable> lagging_table;

  /// Of a node, and set before anybody else can see it.
  std::shared_ptr<const Labels> labels;
  std::shared_ptr<const Segment> segment;
  size_t place_in_segment = 0;

  /// It is merged if it is sparse, and its values are contiguous.
  Variable stored_gradient();
  /// It must be like that, or undefined.
  void replace_stored_gradient(Variable gradient);
  /// All or nothing, for a dense or merged gradient. Afterwards the stored one shares no memory
  /// with a variable that the caller kept.
  void add_to_stored_gradient(Variable gradient);

  /// A node stores its gradient only for as long as the variable that asked for it lives. That
  /// gradient may lead back to the node, which would otherwise be a cycle.
  void retain_for(const VariableImpl& variable) { retainer_.store(&variable); }
  void stop_retaining_for(const VariableImpl& variable);
  bool is_retaining() const { return retainer_.load() != nullptr; }
  bool is_retaining_for(const VariableImpl& variable) const {
    return retainer_.load() == &variable;
  }

 private:
  bool can_wait(const Variable& gradient) const;
  void merge_waiting_rows();

  std::mutex mutex_;
  Variable gradient_;
  // Later batches' sparse gradients. They wait until they have as many rows as the stored one, so
  // that many batches cost time linear in their rows.
  ScratchVector<SelectedRows> waiting_;
  int64_t waiting_rows_ = 0;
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

}  // namespace reel::detail
