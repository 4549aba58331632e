#include <reel/autograd/op.h>

#include <algorithm>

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

bool detail::are_alike_on_a_gpu(Inputs<> inputs) {
  return std::ranges::all_of(inputs, [&](const Variable* input) {
    return !input->device().is_cpu() && input->dtype() == inputs[0]->dtype();
  });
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
  if (widened_ != nullptr && gradient.dtype() == DType::f32 &&
      detail::is_half(dtype_at(*step.vertex))) {
    gradient = detail::copy(gradient, dtype_at(*step.vertex));
  }
  require_fitting_gradient(node_.name(), "its backward", *step.vertex, gradient);
  if (plan_.is_watched()) watch_gradient(&node_, *step.vertex, gradient);
  plan_.add(step, std::move(gradient));
}

void BackwardContext::send_fitting(int input, Variable&& gradient) {
  plan_.add(plan_.step(targets_[input]), std::move(gradient));
}

detail::GradientSum& BackwardContext::sum_for(int input) { return plan_.step(targets_[input]).sum; }

const Tensor* BackwardContext::partial_sum(int input) {
  if (!needs_grad(input) || is_recording()) return nullptr;
  return plan_.step(targets_[input]).sum.exclusive_dense_sum();
}

void BackwardContext::run_widened() {
  detail::ScratchVector<Tensor> values;
  for (const detail::Edge& edge : holder_.edges())
    values.push_back(detail::in_f32(edge.saved.value));
  values.push_back(detail::in_f32(holder_.output().value));
  widened_ = values.data();
  grad_ = as_shown(std::move(grad_));
  node_.backward(*this);
}

Variable BackwardContext::as_shown(Variable x) const {
  return widened_ != nullptr && detail::is_half(x.dtype()) ? detail::copy(x, DType::f32)
                                                           : std::move(x);
}

Variable BackwardContext::input(int input) const {
  const Tensor& shown = input_value(input);
  const detail::Ref<detail::Vertex>& target = node_.edges()[input].target;
  if (!target || !is_recording()) return shown;
  const Tensor& value = holder_.edges()[input].saved.value;
  if (target->is_node) return as_shown(Access::result(value, target));
  Variable leaf = Access::variable(*target);
  // An in-place op saves a copy of what it is about to overwrite.
  return as_shown(leaf.value().shares_storage_with(value)
                      ? leaf
                      : detail::as_sum("copy", value, std::array<const Variable*, 1>{&leaf}));
}

Variable BackwardContext::output() const {
  const Tensor& shown = output_value();
  if (!is_recording()) return shown;
  return as_shown(
      Access::result(holder_.output().value, detail::Ref<detail::Vertex>::share(&node_)));
}

}  // namespace reel
