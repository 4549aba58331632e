#include <reel/ops/internal/composite.h>

#include <reel/autograd/engine.h>
#include <reel/autograd/internal/primitives.h>

namespace reel::detail {

void backward_through(BackwardContext& pass, CompositeForm function) {
  backward_through_several(
      pass, [&](const std::vector<Variable>& inputs) { return std::vector{function(inputs)}; });
}

void backward_through_several(
    BackwardContext& pass,
    FunctionRef<std::vector<Variable>(const std::vector<Variable>& inputs)> function) {
  const bool creates_graph = is_recording();
  const EnableGrad recording;
  std::vector<Variable> inputs;
  std::vector<Variable> wanted;
  for (int i = 0; i < pass.input_count(); ++i) {
    // A stand-in for each, since one input may be another or be computed from it.
    Variable input =
        creates_graph ? with_flat_inputs(pass.input(i), {}) : Variable(pass.input_value(i));
    if (pass.needs_grad(i)) {
      input.set_stop_gradient(false);
      wanted.push_back(input);
    }
    inputs.push_back(std::move(input));
  }
  const std::vector<Variable> results = function(inputs);
  std::vector<Variable> roots;
  GradOptions options{.create_graph = creates_graph, .allow_unused = true};
  for (int i = 0; i < std::ssize(results); ++i) {
    if (!pass.grad(i).defined() || results[i].stop_gradient()) continue;
    roots.push_back(results[i]);
    options.seeds.push_back(pass.grad(i));
  }
  if (roots.empty()) return;
  std::vector<Variable> gradients = reel::grad(roots, wanted, options);
  const ScopedValue<bool> as_before(tracer.is_recording, creates_graph);
  for (int i = 0, next = 0; i < pass.input_count(); ++i) {
    if (pass.needs_grad(i)) pass.send(i, std::move(gradients[next++]));
  }
}

}  // namespace reel::detail
