#include <reel/autograd/op.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/plan.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/watcher.h>
#include <reel/base/internal/fail.h>

namespace reel {

using detail::Access;
using detail::fail;

void detail::fail_not_dense(const char* op, const Variable& x, size_t input) {
  if (!x.defined()) fail("{}: input {} is an undefined Variable", op, input);
  fail("{}: input {} is sparse, with {} rows of {}; it needs a dense one, so give it to_dense(x)",
       op, input, x.selected_rows().rows().numel(), x.shape());
}

void detail::fail_no_result(const char* op) {
  fail("{}: its forward returned an undefined Tensor", op);
}

void detail::fail_no_such_input(const Node& node, int input) {
  fail("{}: it asked for input {}, but has only {}", node.name(), input, node.edges().size());
}

void BackwardContext::fail_not_kept(const char* what) const {
  fail("{}: its backward asked for {}", node_.name(), what);
}

void BackwardContext::send(int input, Variable gradient) {
  if (!needs_grad(input) || !gradient.defined()) return;
  detail::Plan::Step& step = plan_.step(targets_[input]);
  require_fitting_gradient(node_.name(), "its backward", *step.vertex, gradient);
  if (plan_.is_watched()) watch_gradient(&node_, *step.vertex, gradient);
  plan_.add(step, std::move(gradient));
}

const Tensor* BackwardContext::partial_sum(int input) {
  if (!needs_grad(input) || is_recording()) return nullptr;
  return plan_.step(targets_[input]).sum.exclusive_dense_sum();
}

Variable BackwardContext::input(int input) const {
  const Tensor& value = input_value(input);
  const detail::Ref<detail::Vertex>& target = node_.edges()[input].target;
  if (!target || !is_recording()) return value;
  if (target->is_node) return Access::result(value, target);
  Variable leaf = Access::variable(*target);
  // An in-place op saves a copy of what it is about to overwrite.
  return leaf.value().shares_storage_with(value)
             ? leaf
             : detail::as_sum("copy", value, std::array<const Variable*, 1>{&leaf});
}

Variable BackwardContext::output() const {
  if (!is_recording()) return output_value();
  return Access::result(output_value(), detail::Ref<detail::Vertex>::share(&node_));
}

}  // namespace reel
