// How modules join a tree and move, and what is done about those that are used outside it.

#include <algorithm>
#include <functional>

#include <reel/autograd/internal/training_weights.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>
#include <reel/base/internal/text.h>
#include <reel/nn/internal/module_access.h>
#include <reel/nn/internal/root_of.h>

namespace reel::nn {

using detail::fail;
using detail::plain_name_of;

namespace {

constexpr const char* kModuleKey = "reel.module";

// The modules that have added a variable, in the order in which they did.
using HoldingModules = std::vector<std::weak_ptr<const Module*>>;
detail::Mutex holding_mutex;  // Several threads may tie layers to one parameter.

HoldingModules modules_holding(const Variable& value) {
  const std::scoped_lock lock(holding_mutex);
  const auto* kept = value.property<HoldingModules>(kModuleKey);
  return kept == nullptr ? HoldingModules() : *kept;
}

void note_holder(Variable& value, const std::shared_ptr<const Module*>& module) {
  const std::scoped_lock lock(holding_mutex);
  const auto* kept = value.property<HoldingModules>(kModuleKey);
  HoldingModules all = kept == nullptr ? HoldingModules() : *kept;
  std::erase_if(all, [](const auto& each) { return each.expired(); });
  all.emplace_back(module);
  value.set_property(kModuleKey, std::move(all));
}

constinit thread_local const Module* running_module = nullptr;

// For a parameter that was made as a member: whether the member still has it, and no module does.
bool is_loose(const Variable& param) {
  const detail::VariableImpl& impl = detail::Access::impl(param);
  return !impl.is_held && !impl.has_one_owner();
}

// It has its path already.
class ErrorInPart final : public Error {
  using Error::Error;
};

}  // namespace

Module::Module() = default;

Module::Module(Module&& other) noexcept(false) { take_contents(other); }

Module& Module::operator=(Module&& other) noexcept(false) {
  if (typeid(*this) != typeid(other)) {
    fail(
        "Module: a {} cannot be assigned to a {}, of which it would replace only some; the types "
        "must be the same",
        plain_name_of(typeid(other)), plain_name_of(typeid(*this)));
  }
  if (this == &other) return *this;
  for (const Module* above = other.parent_; above != nullptr; above = above->parent_) {
    if (above == this)
      fail("Module: '{}' cannot be assigned to a module that it is part of", other.path());
  }
  take_contents(other);
  if (parent_ != nullptr) parent_->welcome(*this);
  return *this;
}

Module::~Module() = default;

void Module::take_contents(Module& other) {
  if (other.is_pinned()) {
    fail(
        "Module: this {0} cannot be moved, because a lambda points to it, as `[this]` "
        "does; make it where it is to stay, as by add_module<{0}>(name, arguments...) or "
        "append<{0}>(arguments...)",
        plain_name_of(typeid(other)));
  }
  parameters_ = std::exchange(other.parameters_, {});
  buffers_ = std::exchange(other.buffers_, {});
  parts_ = std::exchange(other.parts_, {});
  made_as_members_ = std::exchange(other.made_as_members_, {});
  is_moved_from_ = std::exchange(other.is_moved_from_, true);
  self_ = std::move(other.self_);
  if (self_) *self_ = this;
  for (const auto& [name, part] : parts_) part->parent_ = this;
  is_training_ = other.is_training_;
  has_own_mode_ = other.has_own_mode_;
  is_looked_after_ = other.is_looked_after_.load();
  device_ = other.device_;
}

Variable Module::hold(std::vector<NamedParameter>& list, const std::string& name, Variable value) {
  if (!self_) self_ = std::make_shared<const Module*>(this);
  note_holder(value, self_);
  detail::Access::impl(value).is_held = true;
  list.push_back({name, std::move(value)});
  Variable result = list.back().value;
  note_first_place(result, result);  // It is made in the caller's own variable.
  return result;
}

Module& Module::adopt(const std::string& name, std::unique_ptr<Module> part) {
  require_fresh_name("add_module", name);
  part->require_whole();
  Module& added = *parts_.emplace_back(name, std::move(part)).second;
  added.parent_ = this;
  welcome(added);
  return added;
}

void Module::replace_part(const Module& old, std::unique_ptr<Module> part) {
  part->require_whole();
  std::unique_ptr<Module>& place =
      std::ranges::find(parts_, &old, [](const auto& each) { return each.second.get(); })->second;
  place = std::move(part);
  place->parent_ = this;
  welcome(*place);
}

void Module::remove_part(const Module& part) {
  std::erase_if(parts_, [&](const auto& each) { return each.second.get() == &part; });
}

void Module::welcome(const Module& part) const {
  const std::string path = part.path();
  if (!is_training_) part.set_mode(false);
  // One that is named otherwise than by its place in the part is tied, and has its name already.
  for (const List list : {&Module::parameters_, &Module::buffers_}) {
    std::vector<NamedParameter> added;
    part.collect(list, "", added);
    for (NamedParameter& each : added) {
      std::string& current = each.value.attributes().name;
      if (current == each.name) current = fmt::format("{}.{}", path, current);
    }
  }
}

const Module& Module::root() const { return parent_ == nullptr ? *this : parent_->root(); }

std::string Module::path() const {
  if (parent_ == nullptr) return {};
  const auto place = std::ranges::find_if(
      parent_->parts_, [&](const auto& part) { return part.second.get() == this; });
  return parent_->parent_ == nullptr ? place->first : parent_->path() + '.' + place->first;
}

std::string Module::own_name_of(const Variable& variable) const {
  for (const auto* list : {&parameters_, &buffers_}) {
    for (const auto& [name, value] : *list) {
      if (&detail::Access::impl(value) == &detail::Access::impl(variable)) return name;
    }
  }
  return {};
}

std::vector<Module*> Module::loose_members() const {
  std::vector<Module*> found;
  for (Holder* member : holders_within()) found.push_back(static_cast<Module*>(member));
  return found;
}

const NamedParameter* Module::any_variable() const {
  if (!parameters_.empty()) return parameters_.data();
  if (!buffers_.empty()) return buffers_.data();
  for (const auto& [name, part] : parts_) {
    if (const NamedParameter* found = part->any_variable()) return found;
  }
  return nullptr;
}

void Module::keep_new_parameter(const Variable& param) {
  std::erase_if(made_as_members_, std::not_fn(is_loose));
  made_as_members_.push_back(param);
}

void Module::require_not_moved_from() const {
  if (!is_moved_from_) return;
  fail(
      "Module: this {} has been moved, as into another module; use it there, through the reference "
      "that add_module returns or "
      "the container's []",
      plain_name_of(typeid(*this)));
}

void Module::require_whole() const {
  require_not_moved_from();
  if (const auto lost = std::ranges::find_if(made_as_members_, is_loose);
      lost != made_as_members_.end()) {
    fail(
        "Module: {} has a {} parameter as a plain member, which would never be trained or saved; "
        "declare it as "
        "`Variable name = add_parameter(\"name\", initial);`",
        plain_name_of(typeid(*this)), lost->shape());
  }
  for (const Module* member : loose_members()) {
    const NamedParameter* lost = member->any_variable();
    if (lost == nullptr) continue;
    fail(
        "Module: {0} has a {1} as a plain member, whose '{2}' would never be trained or saved; "
        "declare it as `{1}& name = add_module(\"name\", {1}(...));`",
        plain_name_of(typeid(*this)), plain_name_of(typeid(*member)), lost->name);
  }
}

void Module::look_after() const {
  if (!is_looked_after_.exchange(true)) mark_what_members_point_to();
}

void Module::mark_what_members_point_to() const {
  if (!detail::name_of(typeid(*this)).starts_with("reel::nn::")) mark_pointees(&device_ + 1);
  for (const auto& [name, part] : parts_) part->mark_what_members_point_to();
}

// For the root of a module that is being called, from another tree or from no layer at all.
void Module::require_looked_after(const Module* caller) const {
  if (is_looked_after_) return;
  if (caller != nullptr && !has_own_mode_ && is_training_ != caller->is_training_)
    set_mode(caller->is_training_);
  const bool is_used_by_a_model =
      is_pointed_to() || (caller != nullptr && caller->root().is_looked_after_);
  if (const NamedParameter* lost = is_used_by_a_model ? any_variable() : nullptr) {
    fail(
        "Module: {} calls a {} that is not one of its parts, whose '{}' would never be trained or "
        "saved; give it to add_module, nn::Sequential or nn::ModuleList, or if it is to stay as it "
        "is, freeze() it",
        caller == nullptr ? "a module" : plain_name_of(typeid(*caller)),
        plain_name_of(typeid(*this)), lost->name);
  }
}

void Module::run_as_part(detail::FunctionRef<void()> run) const {
  require_not_moved_from();
  const Module* caller = running_module;
  if (caller == nullptr || (caller != parent_ && &caller->root() != &root()))
    root().require_looked_after(caller);
  if (detail::TrainingWeightsMark::is_any_set() && caller == nullptr &&
      !(is_training_ && is_recording())) {
    for (const NamedParameter& each : distinct(&Module::parameters_)) {
      detail::require_evaluation_weights(
          is_training_ ? "a call under NoGrad" : "a call in eval mode", each.value);
    }
  }
  const detail::ScopedValue<const Module*> running(running_module, this);
  try {
    run();
  } catch (const Error& error) {
    if (parent_ == nullptr || typeid(error) != typeid(Error)) throw;
    throw ErrorInPart(fmt::format("{}: {}", path(), error.what()));
  }
}

void Module::run_outside_any(detail::FunctionRef<void()> run) {
  const detail::ScopedValue<const Module*> running(running_module, nullptr);
  run();
}

}  // namespace reel::nn

namespace reel::detail {

std::string ModuleAccess::describe(const nn::Module& module, const Variable& own) {
  const std::string path = module.path();
  const nn::Module& top = module.root();
  return fmt::format("'{}{}{}' of a {}", path, path.empty() ? "" : ".", module.own_name_of(own),
                     plain_name_of(typeid(top)));
}

const nn::Module* root_of(const Variable& param) {
  for (const auto& each : nn::modules_holding(param)) {
    if (const auto module = each.lock()) return &ModuleAccess::root(**module);
  }
  return nullptr;
}

std::optional<std::string> tie_of(const Variable& param, const nn::Module& holder) {
  for (const auto& each : nn::modules_holding(param)) {
    if (const auto module = each.lock(); module && *module != &holder)
      return ModuleAccess::describe(**module, param);
  }
  return std::nullopt;
}

}  // namespace reel::detail
