#include <reel/nn/module.h>

#include <algorithm>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/internal/repeats.h>
#include <reel/autograd/tracer.h>
#include <reel/nn/internal/unfilled_weight.h>
#include <reel/nn/normalize.h>
#include <reel/ops/conversions.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/checks.h>
#include <reel/tensor/internal/order.h>

namespace reel::nn {
namespace {

std::vector<Variable> values_of(std::vector<NamedParameter> named) {
  std::vector<Variable> values;
  values.reserve(named.size());
  for (NamedParameter& each : named) values.push_back(std::move(each.value));
  return values;
}

// With the very strides, which are all that tells the format of a filter with one channel.
Tensor moved_as_it_lies(const Tensor& x, Device device) {
  if (!detail::is_gapless(x)) return x.to(device);
  detail::Strides strides{};
  std::ranges::copy(x.strides(), strides.begin());
  return detail::TensorAccess::view(detail::memory_of(x).to(device), x.shape(), strides);
}

// Gives each variable what `convert` makes of its tensor, or if that throws none of them. One that
// is unfilled gets the placement instead.
void convert_all(const std::vector<NamedParameter>& variables, const detail::Placement& placement,
                 detail::FunctionRef<Tensor(const std::string& name, const Tensor&)> convert) {
  const NoGrad no_grad;
  struct Move {
    Variable variable;
    Tensor value;
    Variable gradient;
  };
  std::vector<Move> moves;
  for (const auto& [name, own] : variables) {
    if (detail::is_unfilled(own)) continue;
    detail::require_local("Module::to", own,
                          "make it with the dtype and device that it is to have");
    if (!own.is_leaf()) {
      detail::fail("Module::to: '{}' was written to by a recorded op; do that under NoGrad", name);
    }
    Tensor value = convert(name, own.value());
    Variable gradient = annex_of(detail::Access::impl(own)).gradient.exact();
    if (gradient.defined()) {
      // That of f16 or bf16 may stay in f32, where it has its full range.
      const DType dtype =
          value.dtype() == own.dtype() ? gradient.dtype() : detail::widened(value.dtype());
      gradient = detail::laid_out_like(value, reel::to(cast(gradient, dtype), value.device()));
    }
    moves.push_back({own, std::move(value), std::move(gradient)});
  }
  for (const auto& [name, own] : variables) {
    if (detail::is_unfilled(own)) detail::place_unfilled(own, placement);
  }
  for (auto& [variable, value, gradient] : moves) {
    detail::replace_value(variable, std::move(value));
    annex_of(detail::Access::impl(variable)).gradient.set(std::move(gradient), variable.dtype());
  }
}

}  // namespace

void Module::collect(List list, const std::string& prefix,
                     std::vector<NamedParameter>& found) const {
  require_whole();
  for (const NamedParameter& own : this->*list) found.push_back({prefix + own.name, own.value});
  for (const auto& [name, part] : parts_) part->collect(list, prefix + name + '.', found);
}

std::vector<NamedParameter> Module::distinct(List list) const {
  std::vector<NamedParameter> found;
  collect(list, "", found);
  detail::remove_repeats(found, [](const NamedParameter& each) { return each.value; });
  return found;
}

std::vector<NamedParameter> Module::named_parameters() const {
  look_after();
  return distinct(&Module::parameters_);
}

std::vector<NamedParameter> Module::named_buffers() const {
  look_after();
  return distinct(&Module::buffers_);
}

std::vector<Variable> Module::parameters() const { return values_of(named_parameters()); }

std::vector<Variable> Module::buffers() const { return values_of(named_buffers()); }

void Module::collect_modules(const std::string& own_path, std::vector<NamedModule>& found) {
  require_whole();
  found.push_back({own_path, *this});
  for (const auto& [name, part] : parts_)
    part->collect_modules(own_path.empty() ? name : fmt::format("{}.{}", own_path, name), found);
}

std::vector<NamedModule> Module::named_modules() {
  std::vector<NamedModule> found;
  collect_modules("", found);
  return found;
}

std::vector<NamedParameter> Module::variables() const {
  std::vector<NamedParameter> all = distinct(&Module::parameters_);
  std::ranges::move(distinct(&Module::buffers_), std::back_inserter(all));
  return all;
}

void Module::clear_grad() {
  for (NamedParameter& own : parameters_) own.value.clear_grad();
  for (const auto& [name, part] : parts_) part->clear_grad();
}

void Module::train(bool training) {
  require_whole();
  has_own_mode_ = true;
  set_mode(training);
}

void Module::set_mode(bool training) const {
  is_training_ = training;
  for (const auto& [name, part] : parts_) part->set_mode(training);
  for (const Module* member : loose_members()) member->set_mode(training);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes them through handles.
void Module::freeze(bool frozen) {
  for (Variable& own : parameters()) own.set_stop_gradient(frozen);
}

void Module::to(Device device) {
  const DeviceScope checked(device);
  std::vector<NamedParameter> elsewhere = variables();
  std::erase_if(elsewhere, [&](const NamedParameter& own) { return own.value.device() == device; });
  convert_all(elsewhere, {.device = device}, [&](const std::string& /*name*/, const Tensor& x) {
    return moved_as_it_lies(x, device);
  });
  note_device(device);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes them through handles.
void Module::to(DType dtype) {
  if (!is_floating(dtype))
    detail::fail("Module::to: the dtype is {}; parameters are f16, bf16, f32 or f64", dtype);
  std::vector<NamedParameter> others = variables();
  std::erase_if(others, [&](const NamedParameter& own) {
    return !is_floating(own.value.dtype()) || own.value.dtype() == dtype;
  });
  convert_all(others, {.dtype = dtype}, [&](const std::string& name, const Tensor& x) {
    Tensor converted = detail::copy_in_order(x, dtype);
    const bool may_overflow = !detail::squares_of(converted).is_finite();
    if (may_overflow && any(isinf(converted) & isfinite(x)).item() != 0) {
      detail::fail(
          "Module::to: '{}' has values that are out of the range of {}; for a mask, use an "
          "infinity",
          name, dtype);
    }
    return converted;
  });
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes them through handles.
void Module::to(MemoryFormat format) {
  std::vector<NamedParameter> chosen = variables();
  if (format == MemoryFormat::channels_last) {
    std::vector<Variable> filters;
    find_filters(filters);
    std::erase_if(chosen, [&](const NamedParameter& own) {
      return std::ranges::none_of(filters, [&](const Variable& filter) {
        return &detail::Access::impl(filter) == &detail::Access::impl(own.value);
      });
    });
  }
  std::erase_if(chosen, [&](const NamedParameter& own) {
    if (detail::is_unfilled(own.value)) return false;
    const Tensor& x = detail::held_memory(own.value);
    return detail::is_remote(own.value) ||
           (x.is_contiguous(format) && std::ranges::equal(x.strides(), x.to(format).strides()));
  });
  convert_all(chosen, {.format = format},
              [&](const std::string& /*name*/, const Tensor& x) { return x.to(format); });
}

// A table of positions, say, has as many axes, but what it is added to would follow its layout.
void Module::find_filters(std::vector<Variable>& found) const {
  for (const auto& [name, value] : parameters_) {
    if (name == "weight" && value.rank() >= 3 && value.rank() <= 5 &&
        dynamic_cast<const Normalization*>(this) == nullptr)
      found.push_back(value);
  }
  for (const auto& [name, part] : parts_) part->find_filters(found);
}

void Module::note_device(Device device) {
  device_ = device;
  for (const auto& [name, part] : parts_) part->note_device(device);
  for (Module* member : loose_members()) member->note_device(device);
}

void Module::list_state(State& state) {
  require_whole();
  look_after();
  for (const auto* list : {&parameters_, &buffers_}) {
    for (const auto& [name, value] : *list) {
      if (value.attributes().persistable) state.add(name, value);
    }
  }
  list_own_state(state);
  for (const auto& [name, part] : parts_) state.add(name, *part);
}

void Module::require_fresh_name(const char* op, const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    detail::fail("{}: the name is '{}'; it must not be empty or contain a dot", op, name);
  }
  const auto has_name = [&](const NamedParameter& own) { return own.name == name; };
  if (std::any_of(parameters_.begin(), parameters_.end(), has_name) ||
      std::any_of(buffers_.begin(), buffers_.end(), has_name) ||
      std::any_of(parts_.begin(), parts_.end(),
                  [&](const auto& part) { return part.first == name; })) {
    detail::fail("{}: this module already has a '{}'; names must be unique", op, name);
  }
}

Variable Module::add_parameter(const std::string& name, Tensor initial) {
  return add_parameter(name, parameter(std::move(initial), name));
}

Variable Module::add_parameter(const std::string& name, Variable tied) {
  require_fresh_name("add_parameter", name);
  if (!tied.defined() || !tied.is_leaf() || !tied.attributes().is_parameter) {
    detail::fail("add_parameter: '{}' is not a parameter; give a Tensor, or what parameter() made",
                 name);
  }
  if (tied.attributes().name.empty()) tied.attributes().name = name;
  return hold(parameters_, name, std::move(tied));
}

Variable Module::add_buffer(const std::string& name, const Tensor& initial, bool persistable) {
  require_fresh_name("add_buffer", name);
  detail::require_defined("add_buffer", initial, "the initial value");
  Variable buffer = initial.clone();
  buffer.attributes() = {.name = name, .persistable = persistable};
  return hold(buffers_, name, std::move(buffer));
}

}  // namespace reel::nn
