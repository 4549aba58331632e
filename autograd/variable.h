#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <utility>

#include <reel/autograd/hook_handle.h>
#include <reel/autograd/vertex.h>
#include <reel/tensor/tensor.h>

namespace reel {

class Variable;
namespace detail {
struct Access;
}

/// Sees a gradient and returns its replacement, or an undefined Variable to keep it.
using GradientHook = std::function<Variable(const Variable& grad)>;
/// Sees a leaf whose stored gradient is complete for this pass.
using ReduceHook = std::function<void(Variable& leaf)>;

struct BackwardOptions {
  /// Keeps saved values, so that the graph can be passed over again.
  bool retain_graph = false;
  /// Records the pass, so that its gradients can be differentiated. Implies `retain_graph`. A
  /// stored gradient then keeps its own leaf alive until `clear_grad`; `grad()` makes no such
  /// cycle.
  bool create_graph = false;
};

/// A tensor with its place on the tape. It is a one-pointer handle: copies are the same variable.
/// Gradients are Variables too, so hooks are written in ordinary ops.
class Variable {
 public:
  /// Undefined: every use but `defined` and printing throws.
  Variable() = default;
  /// A constant that shares the tensor's memory. Undefined if the tensor is.
  Variable(Tensor value) : Variable(std::move(value), {}) {}

  bool defined() const { return static_cast<bool>(impl_); }
  const Tensor& value() const { return impl().value; }
  const Shape& shape() const { return value().shape(); }
  DType dtype() const { return value().dtype(); }
  Device device() const { return value().device(); }
  double item() const { return value().item(); }

  /// Whether it is not the result of a recorded op.
  bool is_leaf() const { return !impl().origin; }
  /// A constant that shares this variable's memory and version.
  Variable detach() const { return value(); }

  /// True for a constant, for a result that was not recorded and for a leaf that is not
  /// `trainable`.
  bool stop_gradient() const { return !impl().vertex().wants_gradient(); }
  /// True also cuts this variable out of graphs that exist already. False needs a float dtype.
  void set_stop_gradient(bool stop);

  /// Adds the gradient of this one-element variable to the stored gradient of each leaf it reaches.
  void backward(const BackwardOptions& options = {}) const;

  /// The stored gradient; undefined where there is none. Later passes leave the result unchanged.
  Variable grad() const;
  /// It must have this variable's shape, dtype and device. An undefined one clears it.
  void set_grad(Variable gradient);
  /// Makes the gradient absent, which is not zero: an optimizer skips such a parameter.
  void clear_grad();
  /// Makes a result store its gradient, as a leaf does.
  void retain_grad();

  /// Runs `hook(grad)` on each pass's sum for this variable, before it is stored or passed on.
  /// The hook returns nothing, or a replacement of the same shape, dtype and device.
  template <std::invocable<const Variable&> Hook>
  HookHandle register_hook(Hook hook) {
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Variable&>>) {
      return add_hook([observe = std::move(hook)](const Variable& gradient) mutable {
        observe(gradient);
        return Variable();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }

  /// Runs `hook(leaf)` once a pass, as soon as this leaf's stored gradient is complete. Use its
  /// argument: a hook that captures its own variable keeps it alive until the hook is removed.
  HookHandle register_reduce_hook(ReduceHook hook);

  Attributes& attributes();
  const Attributes& attributes() const;

  /// Whether it is a plain constant that nobody else can see, so that its memory can be reused.
  bool is_exclusive() const {
    const detail::VariableImpl& self = impl();
    return self.has_one_owner() && !self.origin &&
           self.annex.load(std::memory_order_relaxed) == nullptr &&
           self.stop_gradient.load(std::memory_order_relaxed) && self.value.is_exclusive();
  }

 private:
  friend detail::Access;

  Variable(Tensor value, detail::Ref<detail::Vertex> origin) {
    if (!value.defined()) return;
    impl_ = detail::Ref<detail::VariableImpl>::adopt(
        new detail::VariableImpl(std::move(value), std::move(origin)));
  }

  HookHandle add_hook(GradientHook hook);

  detail::VariableImpl& impl() const {
    if (!impl_) fail_undefined();
    return *impl_;
  }
  [[noreturn]] static void fail_undefined();

  detail::Ref<detail::VariableImpl> impl_;
};

/// A trainable leaf that starts at `initial`, which has a float dtype. It never shares memory with
/// another tensor, except that contiguous, writable memory from `Tensor::borrow` is trained in
/// place.
Variable parameter(Tensor initial, std::string name = {});

/// As for its value.
std::string to_string(const Variable& variable);
std::ostream& operator<<(std::ostream& out, const Variable& variable);

namespace detail {

/// The engine's way between variables and the graph.
struct Access {
  static Vertex& vertex(const Variable& variable) { return variable.impl().vertex(); }

  static Variable result(Tensor value, Ref<Vertex> node) {
    return {std::move(value), std::move(node)};
  }

  static Variable leaf(Vertex& vertex) {
    Variable variable;
    variable.impl_ = Ref<VariableImpl>::share(static_cast<VariableImpl*>(&vertex));
    return variable;
  }
};

}  // namespace detail
}  // namespace reel
