#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <reel/autograd/autocast.h>
#include <reel/autograd/node.h>
#include <reel/base/function_ref.h>

// How an op is defined, in Reel and outside it. An op is a struct with
//
//   name                            a string that lives as long as the program
//   Tensor forward(const Tensor&...)   one argument for each input
//   void save(SaveContext&) const   optional: which inputs, and whether the output, to keep
//   void backward(BackwardContext&) const
//   is_view = true                  optional: the result only shows elements of input 0, so
//                                   gradients can follow a write to either of them
//   takes_sparse_grad = true        optional: `backward` may get selected rows; else they are
//                                   made dense first
//   precision = Precision::same     optional: it gets f16 and bf16 as f32, and follows `Autocast`;
//                                   else it gets its inputs as they are
//
// and any other members that it likes; they live until the graph is freed.
//
// For several outputs, `forward` returns a `std::array` or a `std::vector` of Tensors, and `run_op`
// the like of Variables. Such an op has no `precision`, and its `backward` runs once for them all.
// Each output is a variable of its own, which takes hooks, stops and in-place writes. A pass
// through any of them frees the op, unless it has `retain_graph`.
namespace reel {

namespace detail {
class GradientSum;
class Plan;
[[noreturn]] void fail_not_dense(const char* op, const Variable& x, size_t input);
[[noreturn]] void fail_no_result(const char* op);

[[noreturn]] void fail_no_such_input(const Node& node, int input);

inline void require_defined(const char* op, const Variable& x, size_t input = 0) {
  if (!x.defined()) fail_not_dense(op, x, input);
}

inline void require_dense(const char* op, const Variable& x, size_t input = 0) {
  if (!x.is_dense()) fail_not_dense(op, x, input);
}

inline void require_input(const Node& node, int input) {
  if (static_cast<size_t>(input) >= node.edges().size()) fail_no_such_input(node, input);
}

inline Edge& edge_of(const Node& node, int input) {
  require_input(node, input);
  return node.edges()[input];
}

/// Throws for one that it lacks.
Saved& saved_output(Node& node, int output);
}  // namespace detail

/// What an op's `save` sees. Saved values are checked against later writes.
class SaveContext {
 public:
  /// Internal.
  SaveContext(detail::Node& node, const Variable* const* inputs, const Variable* outputs)
      : node_(node), inputs_(inputs), outputs_(outputs) {}

  /// Inputs count from 0, in the order given to `run_op`. One that it lacks is an Error.
  bool needs_grad(int input) const { return static_cast<bool>(edge_of(node_, input).target); }
  /// These two keep a handle for `backward`, and copy nothing.
  void save_input(int input) {
    detail::Saved& saved = edge_of(node_, input).saved;
    saved.keep(inputs_[input]->value());
  }
  void save_output() { node_.output().keep(outputs_->value()); }
  /// Likewise for one of several outputs, which count from 0.
  void save_output(int output) {
    detail::Saved& saved = saved_output(node_, output);
    saved.keep(outputs_[output].value());
  }

 private:
  detail::Node& node_;
  const Variable* const* inputs_;
  const Variable* outputs_;
};

/// What an op's `backward` sees. Written in ordinary ops on `grad`, `input` and `output`, it can
/// be differentiated again; a shortcut through tensors is right only where `!is_recording()`.
class BackwardContext {
 public:
  /// Internal. `holder` has the saved values: the node itself, unless they were recomputed.
  BackwardContext(detail::Plan& plan, detail::Node& node, detail::Node& holder,
                  const uint32_t* targets, Variable&& grad)
      : plan_(plan), node_(node), holder_(holder), targets_(targets), grad_(std::move(grad)) {}

  /// The gradient of the output.
  const Variable& grad() const { return grad_; }
  /// Its last use, which lets whoever gets it next reuse its memory.
  Variable take_grad() { return std::move(grad_); }
  /// Likewise for one of several outputs. It is undefined, which means zero, if nothing used that
  /// output or it is not a float; but at least one is defined.
  const Variable& grad(int output) const { return grad_of(output); }
  Variable take_grad(int output) { return std::move(grad_of(output)); }

  /// Of the op, whether or not they need a gradient.
  int input_count() const { return static_cast<int>(node_.edges().size()); }

  /// Whether this pass wants that input's gradient.
  bool needs_grad(int input) const {
    require_input(node_, input);
    return targets_[input] != kNoTarget;
  }

  /// Adds to an input's gradient, if the pass wants it. It has that input's shape, dtype and
  /// device, and may be sparse. Sending nothing means zero.
  void send(int input, Variable gradient);

  /// The sum so far for an input that needs a gradient, if it may be added to in place instead of
  /// calling `send`; else null. It is contiguous, and for f16 and bf16 it is in f32.
  const Tensor* partial_sum(int input);

  /// A saved input or the output. While the pass is recorded, gradients flow through it. These two
  /// throw for a value that `save` did not keep.
  Variable input(int input) const;
  Variable output() const;
  /// Likewise, but always off the tape.
  const Tensor& input_value(int input) const { return saved(edge_of(holder_, input).saved, input); }
  const Tensor& output_value() const { return saved(holder_.output(), input_count()); }
  /// These two are for one of several outputs.
  Variable output(int output) const;
  const Tensor& output_value(int output) const;

  /// For an input that needs a gradient, saved or not.
  const Shape& input_shape(int input) const { return shape_at(target(input)); }
  DType input_dtype(int input) const;

  /// Internal. If that input is a cast of an f32 variable to f16 or bf16, its gradient goes
  /// straight to that variable, unrounded: `input_dtype`, `send` and the sums refer to that from
  /// here on. Not while recording, nor if the cast's own gradient is hooked, retained or asked for.
  void skip_cast(int input);
  /// Internal: as `partial_sum`, but its axes may lie in any order.
  const Tensor* partial_sum_in_any_order(int input);

  /// Internal, for the smallest ops: the node, if this pass is not recorded, widened or recomputed,
  /// and else null. They may then use the next two, which check nothing.
  detail::Node* plain_node() const {
    return !is_recording() && widened_ == nullptr && &holder_ == &node_ ? &node_ : nullptr;
  }
  void send_fitting(int input, Variable&& gradient);
  detail::GradientSum& sum_for(int input);

  /// Internal, for the engine: runs the node's backward, showing it f16 and bf16 as f32.
  void run_widened();
  /// Internal: the backward of an outlet, and what follows that of its op.
  void pass_on_as_output(int output);
  void forget_outputs();

  /// Internal.
  static constexpr uint32_t kNoTarget = UINT32_MAX;

 private:
  const Tensor& saved(const detail::Saved& slot, int place) const {
    if (!slot.value.defined()) fail_not_kept("a value that its save did not keep");
    return widened_ == nullptr ? slot.value : widened_[place];
  }
  Variable& grad_of(int output) const;
  Variable as_shown(Variable x) const;
  const detail::Vertex& target(int input) const {
    const detail::Edge& edge = edge_of(node_, input);
    if (!edge.target) fail_not_kept("the shape or dtype of an input that needs no gradient");
    return *edge.target;
  }
  [[noreturn]] void fail_not_kept(const char* what) const;

  detail::Plan& plan_;
  detail::Node& node_;
  detail::Node& holder_;
  const uint32_t* targets_;
  std::array<uint32_t, 4> rerouted_;  // The targets, once a cast is skipped.
  Variable grad_;
  const Tensor* widened_ = nullptr;  // The saved inputs, and then the output.
};

namespace detail {

template <class Op>
concept HasPrecision = requires { Precision{Op::precision}; };

/// Whether the op is to be shown these inputs as f32.
template <class Op, size_t Count>
[[gnu::always_inline]] inline bool is_widened(Inputs<Count> inputs) {
  if (!HasPrecision<Op>) return false;
  bool found = false;
  for (const Variable* input : inputs) found |= holds_halves(*input);
  return found;
}

template <class Op>
[[gnu::always_inline]] inline void let_save(const Op& op, [[maybe_unused]] SaveContext tape) {
  if constexpr (requires { op.save(tape); }) {
    op.save(tape);
  } else {
    static_assert(!requires { &Op::save; }, "an op's save must be `void save(SaveContext&) const`");
  }
}

/// Makes `op` the origin of `result`, a constant that nobody else has seen yet.
template <class Op, size_t Count>
[[gnu::always_inline]] inline void record(Op op, const Variable& result, Inputs<Count> inputs) {
  auto* node = new OpNode<Op, Count>(std::move(op), inputs, result);
  Access::impl(result).origin = Ref<Vertex>::adopt(node);
  if (is_widened<Op>(inputs)) node->mark_widened();
  let_save(node->op(), {*node, inputs.data(), &result});
}

template <size_t Count>
[[gnu::always_inline]] inline bool is_recorded(const Variable& result, Inputs<Count> inputs) {
  if (!is_recording()) return false;
  for (const Variable* input : inputs) {
    if (!input->stop_gradient()) return is_floating(result.dtype());
  }
  return false;
}

/// If `result` shares the storage of an input, notes that for the sake of later in-place ops.
void link_if_view(const Variable& result, Inputs<> inputs, bool only_rearranges);

/// Runs an op in sight of this thread's traces and other watchers.
Variable watch_op(const char* name, Inputs<> inputs, FunctionRef<Variable()> run);

template <class Run>
Variable run_watched(const char* name, Inputs<> inputs, const Run& run) {
  if (tracer.watchers != nullptr) [[unlikely]] {
    return watch_op(name, inputs, run);
  }
  return run();
}

/// And on one device.
template <size_t Count>
void require_dense(const char* op, Inputs<Count> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_dense(op, *inputs[i], i);
    if (i > 0 && inputs[i]->device() != inputs[0]->device())
      fail_devices(op, inputs[0]->value(), inputs[i]->value());
  }
}

template <class Op, size_t Count, class Forward>
  requires std::convertible_to<std::invoke_result_t<Forward>, Variable>
[[gnu::always_inline]] inline Variable run_forward(Op& op, Inputs<Count> inputs,
                                                   const Forward& forward) {
  require_dense(op.name, inputs);
  return run_watched(op.name, inputs, [&] {
    Variable result = forward();
    if (!result.defined()) fail_no_result(op.name);
    if (Access::impl(result).was_shared) {
      link_if_view(result, inputs, requires { requires Op::is_view; });
    }
    if (is_recorded(result, inputs)) record(std::move(op), result, inputs);
    return result;
  });
}

template <class Op>
struct OfSeveralOutputs {
  const char* name;
  Op op;

  void backward(BackwardContext& pass) const {
    pass.take_grad();  // It only told the engine that there is one.
    op.backward(pass);
    pass.forget_outputs();
  }
};

/// `record_op` is to make the op the origin of a stand-in.
void run_with_outlets(const char* name, Inputs<> inputs, bool is_view,
                      FunctionRef<std::span<const Variable>()> forward,
                      FunctionRef<void(const Variable& stand_in)> record_op);

template <size_t Count>
std::array<Variable, Count> as_variables(std::array<Tensor, Count> tensors) {
  std::array<Variable, Count> variables;
  for (size_t i = 0; i < Count; ++i) variables[i] = std::move(tensors[i]);
  return variables;
}
std::vector<Variable> as_variables(std::vector<Tensor> tensors);
Variable as_variables(Tensor tensor);  // For its type alone.

/// What `run_op` returns for a `forward` that returns that.
template <class Values>
using ResultOf = decltype(as_variables(std::declval<Values>()));

/// For several outputs, which `forward` returns and keeps.
template <class Op>
void run_for_several(Op& op, Inputs<> inputs, FunctionRef<std::span<const Variable>()> forward) {
  static_assert(!HasPrecision<Op>, "an op with a precision has one output");
  std::span<const Variable> outputs;
  run_with_outlets(
      op.name, inputs, requires { requires Op::is_view; }, [&] { return outputs = forward(); },
      [&](const Variable& stand_in) {
        auto* node = new OpNode<OfSeveralOutputs<Op>, std::dynamic_extent>(
            {op.name, std::move(op)}, inputs, stand_in, outputs.size());
        Access::impl(stand_in).origin = Ref<Vertex>::adopt(node);
        let_save(node->op().op, {*node, inputs.data(), outputs.data()});
      });
}

template <class Op, size_t Count, class Forward>
auto run_forward(Op& op, Inputs<Count> inputs, const Forward& forward) {
  ResultOf<decltype(forward())> outputs;
  run_for_several(op, inputs,
                  [&] { return std::span<const Variable>(outputs = as_variables(forward())); });
  return outputs;
}

template <class Op, class... Tensors>
[[gnu::noinline]] Tensor forward_widened(Op& op, Inputs<> inputs, const Tensors&... values) {
  const DType dtype = result_dtype(op.name, Op::precision, inputs);
  return op.forward(in_f32(values)...).to(dtype);
}

/// The first input is the target. `record_op` gets a stand-in for the result.
void overwrite(const char* name, Inputs<> inputs, FunctionRef<void(const Variable&)> record_op,
               FunctionRef<void()> write);

}  // namespace detail

/// Computes `op` on dense `inputs`, and records it if this thread is recording, some input needs a
/// gradient and the result is a float. It returns a Variable for each Tensor that `forward` does.
template <class Op, std::same_as<Variable>... Inputs>
auto run_op(Op op, const Inputs&... inputs)
    -> detail::ResultOf<decltype(op.forward(inputs.value()...))> {
  if constexpr (requires { requires Op::precision == Precision::low; }) {
    if ((detail::awaits_autocast(inputs) || ...)) return run_op(std::move(op), autocast(inputs)...);
  }
  const std::array<const Variable*, sizeof...(Inputs)> list{&inputs...};
  return detail::run_forward(op, std::span(list),
                             [&]() -> std::remove_cvref_t<decltype(op.forward(inputs.value()...))> {
                               if constexpr (detail::HasPrecision<Op>) {
                                 if (detail::is_widened<Op>(std::span(list))) [[unlikely]] {
                                   return detail::forward_widened(op, list, inputs.value()...);
                                 }
                               }
                               return op.forward(inputs.value()...);
                             });
}

/// Likewise for any number of inputs, and no `precision`; `forward` takes a
/// `std::span<const Tensor>`.
template <class Op>
auto run_op(Op op, std::span<const Variable> inputs)
    -> detail::ResultOf<decltype(op.forward(std::span<const Tensor>()))> {
  static_assert(!detail::HasPrecision<Op>, "an op with a precision has a fixed number of inputs");
  detail::ScratchVector<const Variable*> list;
  for (const Variable& input : inputs) list.push_back(&input);
  return detail::run_forward(op, detail::Inputs<>(list), [&] {
    detail::ScratchVector<Tensor> values;
    for (const Variable& input : inputs) values.push_back(input.value());
    return op.forward(std::span<const Tensor>(values));
  });
}

/// Overwrites `target`, which is the op's input 0 and becomes its result. Instead of `forward` the
/// op has `void forward_in_place(const Tensor& target, const Tensor&...) const`, which checks its
/// arguments before it writes. It gets them in their own dtypes. Saved inputs are copied where the
/// write would change them.
template <std::copy_constructible Op, std::same_as<Variable>... Others>
void run_in_place(const Op& op, const Variable& target, const Others&... others) {
  const std::array<const Variable*, 1 + sizeof...(Others)> list{&target, &others...};
  detail::overwrite(
      op.name, list, [&](const Variable& result) { detail::record(op, result, std::span(list)); },
      [&] { op.forward_in_place(target.value(), others.value()...); });
}

}  // namespace reel
