#include <reel/autograd/variable.h>

#include <ostream>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/segment.h>
#include <reel/base/internal/text.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/order.h>

namespace reel {

using detail::Annex;
using detail::describe;
using detail::fail;
using detail::name_of;
using detail::Vertex;

namespace {

void require_gradient(const char* op, const Variable& variable) {
  if (variable.stop_gradient()) {
    fail("{}: {} has stop_gradient set, so it never gets a gradient", op, describe(variable));
  }
}

}  // namespace

double Variable::item() const {
  if (is_sparse() && shape().numel() != 1) {
    fail("item: the shape is {}; it needs exactly one element", shape());
  }
  return to_dense().item();
}

void Variable::set_stop_gradient(bool stop) {
  if (!stop && !is_floating(dtype())) {
    fail("set_stop_gradient: {} is {}; only floats have gradients", describe(*this), dtype());
  }
  if (!stop && is_leaf()) {
    if (is_sparse()) {
      fail("set_stop_gradient: {} is sparse; a leaf with a gradient is dense, so use to_dense",
           describe(*this));
    }
    // From here on it is a variable in its own right, whatever memory it shares.
    impl().has_been_a_graph_leaf = true;
    impl().base = {};
    impl().view = detail::VariableImpl::View::none;
  }
  Vertex& vertex = impl().vertex();
  // A parameter has one switch, its attribute, so each way to stop it undoes the others.
  Annex* annex = find_annex(vertex);
  const bool is_parameter =
      annex != nullptr && annex->is_parameter && is_leaf() && impl().has_been_a_graph_leaf;
  if (annex != nullptr && (is_parameter || !stop)) annex->trainable = !stop;
  vertex.stop_gradient.store(stop && !is_parameter, std::memory_order_relaxed);
}

Variable Variable::grad() const {
  Annex* annex = find_annex(impl().vertex());
  return annex == nullptr ? Variable() : annex->stored_gradient();
}

void Variable::set_grad(Variable gradient) {
  if (!gradient.defined()) return clear_grad();
  detail::require_fitting_given_gradient("set_grad", *this, gradient);
  gradient = detail::laid_out_like(is_leaf() ? impl().value : Tensor(), detail::merged(gradient));
  annex_of(impl().vertex()).gradient.set(std::move(gradient), dtype());
}

void Variable::clear_grad() {
  if (Annex* annex = find_annex(impl().vertex())) annex->replace_stored_gradient({});
}

void Variable::retain_grad() {
  if (detail::predates_replay(*this)) return;
  require_gradient("retain_grad", *this);
  if (!is_leaf()) annex_of(impl().vertex()).retain_for(impl());
}

HookHandle Variable::add_hook(GradientHook hook) {
  if (detail::predates_replay(*this)) return {};
  require_gradient("register_hook", *this);
  if (!hook) fail("register_hook: the hook for {} is empty", describe(*this));
  return annex_of(impl().vertex()).gradient_hooks.add(std::move(hook));
}

HookHandle Variable::add_reduce_hook(ReduceHook hook) {
  if (detail::predates_replay(*this)) return {};
  if (!is_leaf()) {
    fail("register_reduce_hook: {} is not a leaf; use register_hook", describe(*this));
  }
  require_gradient("register_reduce_hook", *this);
  if (!hook) fail("register_reduce_hook: the hook for {} is empty", describe(*this));
  return annex_of(impl()).reduce_hooks.add(std::move(hook));
}

Attributes& Variable::attributes() { return annex_of(impl().vertex()); }

const Attributes& Variable::attributes() const { return annex_of(impl().vertex()); }

bool Variable::replace_property(const std::string& key, detail::Property property) {
  return annex_of(impl()).properties.replace(key, std::move(property));
}

detail::AnyProperty* Variable::find_property(const std::string& key,
                                             const std::type_info& type) const {
  Annex* annex = find_annex(impl());
  const detail::Property found =
      annex == nullptr ? detail::Property() : annex->properties.find(key);
  if (found && found->type() != type) {
    fail("property: '{}' of {} is of type {}, not {}", key, describe(*this), name_of(found->type()),
         name_of(type));
  }
  return found.get();
}

void Variable::become_twin_of(const Variable& original) noexcept {
  if (defined()) impl_ = detail::tracer.twin_of(original, this).impl_;
}

const Tensor& Variable::value_in_store() const {
  if (!is_dense()) fail_other_form();
  return detail::existing_store_of(*this).shown();
}

void Variable::fail_other_form() const {
  if (impl().is_dense()) {
    fail("Variable::selected_rows: {} is dense; check is_sparse() first", describe(*this));
  }
  fail("Variable::value: {} is sparse; use selected_rows() or to_dense()", describe(*this));
}

Variable::operator Tensor() && {  // NOLINT(readability-make-member-function-const)
  if (!defined()) return {};
  if (!stop_gradient()) {
    fail(
        "Variable: a result of shape {} that has a gradient is used as a Tensor, which has none; "
        "keep it as a Variable, or call value() to drop the gradient",
        shape());
  }
  return value();
}

void Variable::fail_undefined() {
  fail("Variable: it is undefined, like grad() where there is none; check defined() first");
}

Variable parameter(Tensor initial, std::string name) {
  detail::require_defined("parameter", initial, "the initial value");
  if (!is_floating(initial.dtype())) {
    fail("parameter: the initial value is {}; only floats have gradients", initial.dtype());
  }
  if (initial.is_contiguous()) {
    const bool is_lent = initial.is_borrowed() && !initial.is_read_only();
    if (!is_lent && !detail::is_reusable(initial)) initial = initial.clone();
    initial = initial.to(MemoryFormat::row_major);  // Even the strides of axes of one element.
  } else if (initial.rank() < 3 || initial.rank() > 5 ||
             !initial.is_contiguous(MemoryFormat::channels_last)) {
    initial = initial.clone();
  } else if (!detail::is_reusable(initial)) {
    initial = detail::copy_in_order(initial, initial.dtype());
  }
  Variable result = std::move(initial);
  result.set_stop_gradient(false);
  result.attributes() = {.name = std::move(name), .is_parameter = true, .persistable = true};
  // The result is made in the caller's own variable.
  detail::Holder::note_first_place(result, result);
  return result;
}

std::string to_string(const Variable& variable) {
  if (variable.is_sparse()) return to_string(variable.selected_rows());
  return to_string(variable.defined() ? variable.value() : Tensor());
}

std::ostream& operator<<(std::ostream& out, const Variable& variable) {
  return out << to_string(variable);
}

}  // namespace reel
