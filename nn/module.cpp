#include <reel/nn/module.h>

#include <algorithm>

#include <reel/autograd/internal/lagging_table.h>
#include <reel/autograd/internal/repeats.h>
#include <reel/autograd/internal/spread.h>
#include <reel/autograd/tracer.h>
#include <reel/ops/conversions.h>
#include <reel/tensor/internal/checks.h>

namespace reel::nn {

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

std::vector<Variable> Module::parameters() const {
  std::vector<Variable> values;
  for (NamedParameter& parameter : named_parameters()) values.push_back(std::move(parameter.value));
  return values;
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
  const NoGrad no_grad;
  struct Move {
    Variable variable;
    Tensor value;
    Variable gradient;
  };
  std::vector<Move> moves;
  for (const List list : {&Module::parameters_, &Module::buffers_}) {
    for (const auto& [name, own] : distinct(list)) {
      if (own.device() == device) continue;
      detail::require_local("Module::to", own, "make it on that device");
      if (!own.is_leaf()) {
        detail::fail("Module::to: '{}' was written to by a recorded op; do that under NoGrad",
                     name);
      }
      const Variable gradient = own.grad();
      moves.push_back({own, own.value().to(device),
                       gradient.defined() ? reel::to(gradient, device) : gradient});
    }
  }
  for (Move& move : moves) {
    detail::replace_value(move.variable, std::move(move.value));
    move.variable.set_grad(std::move(move.gradient));
  }
  note_device(device);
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
