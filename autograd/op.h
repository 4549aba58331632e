#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include <reel/autograd/node.h>

// How an op is defined, in Reel and outside it. An op is a struct with
//
//   name                            a string that lives as long as the program
//   Tensor forward(const Tensor&...)   one argument for each input
//   void save(SaveContext&) const   optional: which inputs, and whether the output, to keep
//   void backward(BackwardContext&) const
//
// and any other members that it likes; they live until the graph is freed.
namespace reel {

namespace detail {
class Plan;
[[noreturn]] void fail_undefined_input(const char* op, size_t input);
[[noreturn]] void fail_no_such_input(const Node& node, int input);

inline void require_input(const Node& node, int input) {
  if (static_cast<size_t>(input) >= node.edges().size()) fail_no_such_input(node, input);
}

inline Edge& edge_of(const Node& node, int input) {
  require_input(node, input);
  return node.edges()[input];
}
}  // namespace detail

/// What an op's `save` sees. Saved values are checked against later writes.
class SaveContext {
 public:
  SaveContext(detail::Node& node, const Variable* const* inputs, const Tensor& output)
      : node_(node), inputs_(inputs), output_(output) {}

  bool needs_grad(int input) const { return static_cast<bool>(edge_of(node_, input).target); }
  void save_input(int input) {
    detail::Saved& saved = edge_of(node_, input).saved;
    saved.keep(inputs_[input]->value());
  }
  void save_output() { node_.output().keep(output_); }

 private:
  detail::Node& node_;
  const Variable* const* inputs_;
  const Tensor& output_;
};

/// What an op's `backward` sees. Written in ordinary ops on `grad`, `input` and `output`, it can
/// be differentiated again; a shortcut through tensors is right only where `!is_recording()`.
class BackwardContext {
 public:
  BackwardContext(detail::Plan& plan, detail::Node& node, const uint32_t* targets, Variable&& grad)
      : plan_(plan), node_(node), targets_(targets), grad_(std::move(grad)) {}

  /// The gradient of the output.
  const Variable& grad() const { return grad_; }
  /// Its last use, which lets whoever gets it next reuse its memory.
  Variable take_grad() { return std::move(grad_); }

  /// Whether this pass wants that input's gradient.
  bool needs_grad(int input) const {
    require_input(node_, input);
    return targets_[input] != kNoTarget;
  }

  /// Adds to an input's gradient, if the pass wants it. Sending nothing means zero.
  void send(int input, Variable gradient);

  /// The sum so far for an input that needs a gradient, if it may be added to in place instead of
  /// calling `send`; else null.
  const Tensor* partial_sum(int input);

  /// These throw for a value that `save` did not keep.
  Variable input(int input) const;
  Variable output() const;
  const Tensor& input_value(int input) const { return saved(edge_of(node_, input).saved); }
  const Tensor& output_value() const { return saved(node_.output()); }

  /// For an input that needs a gradient, saved or not.
  const Shape& input_shape(int input) const { return shape_at(target(input)); }
  DType input_dtype(int input) const { return dtype_at(target(input)); }

  static constexpr uint32_t kNoTarget = UINT32_MAX;

 private:
  const Tensor& saved(const detail::Saved& slot) const {
    if (!slot.value.defined()) fail_not_kept("a value that its save did not keep");
    return slot.value;
  }
  const detail::Vertex& target(int input) const {
    const detail::Edge& edge = edge_of(node_, input);
    if (!edge.target) fail_not_kept("the shape or dtype of an input that needs no gradient");
    return *edge.target;
  }
  [[noreturn]] void fail_not_kept(const char* what) const;

  detail::Plan& plan_;
  detail::Node& node_;
  const uint32_t* targets_;
  Variable grad_;
};

/// Computes `op` on `inputs`, and records it if this thread is recording, some input needs a
/// gradient and the result is a float.
template <class Op, std::same_as<Variable>... Inputs>
Variable run_op(Op op, const Inputs&... inputs) {
  constexpr size_t kCount = sizeof...(Inputs);
  const std::array<const Variable*, kCount> list{&inputs...};
  for (size_t i = 0; i < kCount; ++i) {
    if (!list[i]->defined()) detail::fail_undefined_input(op.name, i);
  }
  Tensor output = op.forward(inputs.value()...);
  if (!is_recording() || (inputs.stop_gradient() && ...) || !is_floating(output.dtype())) {
    return output;
  }
  auto* node = new detail::OpNode<Op, kCount>(std::move(op), list, output);
  auto origin = detail::Ref<detail::Vertex>::adopt(node);
  if constexpr (requires(SaveContext& tape) { node->op().save(tape); }) {
    SaveContext tape(*node, list.data(), output);
    node->op().save(tape);
  } else {
    static_assert(!requires { &Op::save; }, "an op's save must be `void save(SaveContext&) const`");
  }
  return detail::Access::result(std::move(output), std::move(origin));
}

}  // namespace reel
