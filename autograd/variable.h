#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <reel/autograd/holder.h>
#include <reel/autograd/hook_handle.h>
#include <reel/autograd/property.h>
#include <reel/autograd/vertex.h>
#include <reel/tensor/tensor.h>

namespace reel {

class Variable;
namespace detail {
struct Access;
template <class Function, class Hook>
Function copyable(Hook hook);
template <class... Args, class Hook>
std::function<Variable(Args...)> as_hook(Hook hook);
}  // namespace detail

/// Sees a gradient and returns its replacement, or an undefined Variable to keep it.
using GradientHook = std::function<Variable(const Variable& grad)>;
/// Sees a leaf whose stored gradient is complete for this pass.
using ReduceHook = std::function<void(Variable& leaf)>;
/// Sees a layer's call, and returns a replacement for its output or an undefined Variable.
using ForwardHook = std::function<Variable(const Variable& input, const Variable& output)>;

/// How a pass sums each variable's contributions. They arrive by descending trace id, so the order
/// of the sum is the same.
enum class Accumulator {
  eager,   ///< At once, in one buffer.
  sorted,  ///< Up to eight in one pass over memory: faster for large sums, but it holds them
           ///< longer.
};

/// By default, a pass frees the graph as it goes and is not recorded.
struct BackwardOptions {
  /// Keeps saved values, so that the graph can be passed over again.
  bool retain_graph = false;
  /// Records the pass, so that its gradients can be differentiated. Implies `retain_graph`. A
  /// stored gradient then keeps its own leaf alive until `clear_grad`; `grad()` makes no such
  /// cycle.
  bool create_graph = false;
  Accumulator accumulator = Accumulator::eager;  ///< It changes speed and memory alone.
};

/// A tensor or selected rows, with a place on the tape. It is a one-pointer handle: copies are the
/// same variable. Gradients are Variables too, so hooks are written in ordinary ops.
class Variable {
 public:
  /// Undefined: every use but `defined` and printing throws.
  Variable() = default;
  /// A constant that shares the tensor's memory. Undefined if the tensor is.
  Variable(Tensor value) { adopt(std::move(value)); }
  /// A sparse constant, likewise.
  Variable(SelectedRows rows) { adopt(std::move(rows)); }
  Variable(const Variable& other) noexcept : impl_(other.impl_) {
    if (detail::tracer.twin_of != nullptr) [[unlikely]]
      become_twin_of(other);
  }
  Variable(Variable&&) noexcept = default;
  ~Variable() = default;

  /// It re-binds the handle and writes no element. So a temporary refuses it, and it throws for the
  /// member in which a module keeps a parameter or a buffer.
  Variable& operator=(Variable other) & {
    if (impl_ && impl_->home != 0 && impl_.get() != other.impl_.get()) [[unlikely]] {
      detail::Holder::require_rebindable(*this);
    }
    if (other.impl_ && other.impl_->is_new_to_members()) [[unlikely]] {
      detail::Holder::note_first_place(*this, other);
    }
    impl_.swap(other.impl_);
    return *this;
  }
  void operator=(Variable) && = delete;  // Use in_place::copy, or for a gradient set_grad.

  /// False if it was made by default or moved from, and for a gradient that is absent.
  bool defined() const { return static_cast<bool>(impl_); }
  /// An undefined variable is neither.
  bool is_dense() const { return impl_ && impl_->is_dense(); }
  bool is_sparse() const { return impl_ && !impl_->is_dense(); }
  /// Each throws for the other form. Across a step with `SparseUpdate::catch_up`, keep a copy of
  /// the Tensor, and not this reference or a pointer to its elements.
  const Tensor& value() const& {
    return impl_ && impl_->value.defined() ? impl_->value : value_in_store();
  }
  const SelectedRows& selected_rows() const& {
    if (!is_sparse()) fail_other_form();
    return impl_->rows;
  }
  /// A temporary gives a handle of its own, so that `const Tensor& t = (x / 2).value();` is safe.
  Tensor value() const&& { return value(); }
  SelectedRows selected_rows() const&& { return selected_rows(); }
  /// An op's result is a Tensor where it needs no gradient, as in `Tensor y = t * 2;`. It throws
  /// where one would be lost.
  operator Tensor() &&;
  /// The tensor that it stands for, off the tape like `value`. The op is `to_dense(x)`.
  Tensor to_dense() const { return is_dense() ? value() : selected_rows().to_dense(); }

  /// Of the tensor that it is or stands for.
  const Shape& shape() const { return impl().shape(); }
  int rank() const { return shape().rank(); }
  int64_t numel() const { return shape().numel(); }
  DType dtype() const { return impl().dtype(); }
  Device device() const { return impl().device(); }
  /// The value of a one-element variable, in either form. It waits for a GPU.
  double item() const;
  /// Likewise as a T, as for a Tensor: `item<int64_t>()` is exact.
  template <Arithmetic T>
  T item() const {
    return (numel() == 1 ? to_dense() : value()).template item<T>();
  }

  /// NumPy's `x[...]`, as in `x.index({Slice{2, 5}, 0, ids})`; ops/subscript.h has the rules. It
  /// is a view, unless there is a tensor or a negative step among the subscripts.
  Variable index(const detail::SubscriptList& subscripts) const;
  /// NumPy's `x[...] = values`, as an in-place op. The values have this dtype, and broadcast to the
  /// shape that `index` gives. Of several for one element the last wins, and alone gets a gradient;
  /// with `accumulate`, all are added to it, in order. A number must fit, as in `where`.
  void index_put(const detail::SubscriptList& subscripts, const Variable& values,
                 bool accumulate = false) const;
  void index_put(const detail::SubscriptList& subscripts, Scalar value,
                 bool accumulate = false) const;

  /// Whether it is not the result of a recorded op.
  bool is_leaf() const { return !impl().vertex().is_node; }
  /// A constant that shares this variable's memory and version.
  Variable detach() const { return is_dense() ? Variable(value()) : Variable(selected_rows()); }

  /// True for a constant, for a result that was not recorded and for a leaf that is not
  /// `trainable`.
  bool stop_gradient() const { return !impl().vertex().is_tracked(); }
  /// True also cuts this variable out of graphs that exist already. False needs dense floats, and
  /// makes a constant need a gradient in later ops. For a parameter it is the same switch as
  /// `trainable` and `Module::freeze`.
  void set_stop_gradient(bool stop);

  /// Adds the gradient of this one-element variable to the stored gradient of each leaf it reaches.
  /// Throws if `stop_gradient` is true.
  void backward(const BackwardOptions& options = {}) const;

  /// The stored gradient, dense or merged; undefined where there is none. Later passes leave the
  /// result unchanged. A leaf's dense one has its axes in the leaf's own order in memory.
  Variable grad() const;
  /// It must have this variable's shape, dtype and device, or for f16 be f32. An undefined one
  /// clears it.
  void set_grad(Variable gradient);
  /// Makes the gradient absent, which is not zero: an optimizer skips such a parameter.
  void clear_grad();
  /// Makes a result store its gradient, as a leaf does. Throws if `stop_gradient` is true. Under
  /// `create_graph`, the retained gradient of an input of `recompute` keeps that input alive until
  /// `clear_grad`.
  void retain_grad();

  /// Runs `hook(grad)` on each pass's sum for this variable, before it is stored or passed on. The
  /// hook returns nothing, or a replacement of the same shape, dtype and device; it does not write
  /// to `grad`. It belongs to the present value, and is not moved by an in-place op. Throws if
  /// `stop_gradient` is true. autograd/engine.h says what a hook sees and may do.
  template <std::invocable<const Variable&> Hook>
  HookHandle register_hook(Hook hook) {
    return add_hook(detail::as_hook<const Variable&>(std::move(hook)));
  }

  /// Runs `hook(leaf)` once a pass, as soon as this leaf's stored gradient is complete and before
  /// any further op. Use its argument: a hook that captures its own variable keeps it alive until
  /// the hook is removed.
  template <std::invocable<Variable&> Hook>
  HookHandle register_reduce_hook(Hook hook) {
    return add_reduce_hook(detail::copyable<ReduceHook>(std::move(hook)));
  }

  /// All copies of the variable share them. The reference lasts until an in-place op on this
  /// variable or its base is recorded.
  Attributes& attributes();
  const Attributes& attributes() const;

  /// Keeps any value under a key, until it is replaced or removed or this variable dies. A value
  /// that holds this variable, or a result computed from it, is a cycle until it is removed. Keys
  /// that start with "reel." are the library's.
  template <std::move_constructible T>
  void set_property(const std::string& key, T value) {
    replace_property(key, detail::Property::adopt(new detail::PropertyOf<T>(std::move(value))));
  }
  /// Null where there is none. Throws if it is of another type.
  template <class T>
  T* property(const std::string& key) const {
    auto* found =
        static_cast<detail::PropertyOf<std::remove_cv_t<T>>*>(find_property(key, typeid(T)));
    return found == nullptr ? nullptr : &found->value;
  }
  /// True if there was one.
  bool remove_property(const std::string& key) { return replace_property(key, {}); }

  /// Whether it is a plain constant that nobody else can see, so that its memory can be reused.
  bool is_exclusive() const {
    const detail::VariableImpl& self = impl();
    return self.is_private_constant() &&
           (self.value.defined() ? self.value.is_exclusive() : self.rows.is_exclusive());
  }

 private:
  friend detail::Access;

  template <class Value>
  void adopt(Value&& value) {
    if (!value.defined()) return;
    impl_ = detail::Ref<detail::VariableImpl>::adopt(
        new detail::VariableImpl(std::forward<Value>(value)));
  }

  HookHandle add_hook(GradientHook hook);
  HookHandle add_reduce_hook(ReduceHook hook);
  bool replace_property(const std::string& key, detail::Property property);
  detail::AnyProperty* find_property(const std::string& key, const std::type_info& type) const;

  detail::VariableImpl& impl() const {
    if (!impl_) fail_undefined();
    return *impl_;
  }
  [[gnu::cold]] void become_twin_of(const Variable& original) noexcept;
  [[gnu::cold]] const Tensor& value_in_store() const;
  [[noreturn]] static void fail_undefined();
  [[noreturn]] void fail_other_form() const;

  detail::Ref<detail::VariableImpl> impl_;
};

/// A trainable leaf that starts at `initial`, which has a float dtype. It never shares memory with
/// another tensor, except that contiguous, writable memory from `Tensor::borrow` is trained in
/// place. It is contiguous, unless `initial` is channels last and not also contiguous.
Variable parameter(Tensor initial, std::string name = {});

/// As for its value or its rows.
std::string to_string(const Variable& variable);
std::ostream& operator<<(std::ostream& out, const Variable& variable);

namespace detail {

/// As a `std::function`, even if it cannot be copied.
template <class Function, class Hook>
Function copyable(Hook hook) {
  if constexpr (std::is_class_v<Hook>) Holder::pin_captures(&hook, sizeof hook);
  if constexpr (std::is_copy_constructible_v<Hook>) {
    return hook;
  } else {
    return [shared = std::make_shared<Hook>(std::move(hook))](auto&... args) {
      return (*shared)(args...);
    };
  }
}

/// Likewise, even if it returns nothing. An empty one stays empty.
template <class... Args, class Hook>
std::function<Variable(Args...)> as_hook(Hook hook) {
  if constexpr (std::is_void_v<std::invoke_result_t<Hook&, Args...>>) {
    auto observe = copyable<std::function<void(Args...)>>(std::move(hook));
    if (!observe) return {};
    return [observe = std::move(observe)](Args... args) {
      observe(args...);
      return Variable();
    };
  } else {
    return copyable<std::function<Variable(Args...)>>(std::move(hook));
  }
}

/// The engine's way between variables and the graph.
struct Access {
  static VariableImpl& impl(const Variable& variable) { return variable.impl(); }
  static Vertex& vertex(const Variable& variable) { return variable.impl().vertex(); }

  static Variable result(Tensor value, Ref<Vertex> node) {
    Variable variable = std::move(value);
    variable.impl().origin = std::move(node);
    return variable;
  }

  /// The variable that is this vertex, which is not a node.
  static Variable variable(Vertex& vertex) {
    Variable variable;
    variable.impl_ = Ref<VariableImpl>::share(static_cast<VariableImpl*>(&vertex));
    return variable;
  }
};

}  // namespace detail
}  // namespace reel
