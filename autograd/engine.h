#pragma once

#include <concepts>
#include <functional>
#include <vector>

#include <reel/autograd/variable.h>

// Backward passes. A pass runs on the calling thread; threads work inside its kernels. A graph that
// is freed or whose saved values have changed is refused before any gradient is stored. If a hook
// or an op throws later, each leaf holds either its old gradient or its complete new one.
//
// Threads may run separate graphs that share leaves. They may share recorded results too, if every
// pass has `retain_graph`.
//
// A gradient hook may see any strides. It sees a sparse gradient merged, and may return a dense one
// in its place. What it keeps or returns is never modified. A hook may add or remove hooks, and may
// run another pass. Recording is off inside it unless the pass has `create_graph`.
//
// Under a LossScaler, a gradient hook gets and returns gradients of the true size, and sees f16 as
// f32 so that small values survive. While the scale is above 1, it is not run on a gradient that is
// not finite, since the scaler will skip that step.
namespace reel {

/// Adds the gradients of `roots`, weighted by `seeds`, to the stored gradients of their leaves.
/// `seeds` is empty or has one for each root; a missing or undefined seed is 1 and needs a
/// one-element root. The roots may repeat or feed each other.
void backward(const std::vector<Variable>& roots, const std::vector<Variable>& seeds = {},
              const BackwardOptions& options = {});

/// For `grad`. `retain_graph`, `create_graph` and `accumulator` are as in BackwardOptions.
struct GradOptions {
  bool retain_graph = false;
  bool create_graph = false;
  /// An input that the outputs do not reach yields an undefined Variable instead of an Error.
  bool allow_unused = false;
  /// As for `backward`.
  std::vector<Variable> seeds = {};
  /// No gradient flows into these, in this call alone.
  std::vector<Variable> no_grad_vars = {};
  Accumulator accumulator = Accumulator::eager;
};

/// The gradients of `outputs` with respect to each of `inputs`. It runs only the ops between them,
/// with their gradient hooks; it stores nothing and runs no reduce hook. The results may be strided
/// views, and may share memory with each other or with a seed.
std::vector<Variable> grad(const std::vector<Variable>& outputs,
                           const std::vector<Variable>& inputs, const GradOptions& options = {});

/// Likewise for one output and one input. It is a template so that `grad({y}, {x})` means the
/// above.
template <std::same_as<Variable> One>
Variable grad(const One& output, const One& input, const GradOptions& options = {}) {
  return grad({output}, {input}, options).front();
}

/// From a hook or an op's backward: runs `callback` once, after every leaf of the pass in progress
/// is complete. It is dropped if the pass throws first. Throws if this thread is in no pass.
void at_end_of_pass(std::function<void()> callback);

}  // namespace reel
