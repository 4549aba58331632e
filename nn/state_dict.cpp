// A module's values under PyTorch's names.

#include <optional>
#include <set>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/training_weights.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/nn/internal/named_values.h>
#include <reel/ops/logic.h>
#include <reel/ops/reduce.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

using nn::NamedParameter;
using nn::StateDict;

const void* identity_of(const Variable& x) { return &Access::impl(x); }

bool has_any(const Tensor& mask) { return any(mask).item() != 0; }

// Empty if `given` can be copied into `own`.
std::string misfit_of(const Tensor& given, const Tensor& own) {
  if (!given.defined()) return "is undefined";
  if (given.shape() != own.shape() || is_floating(given.dtype()) != is_floating(own.dtype())) {
    return fmt::format("is {} {} here and {} {} in the module", given.dtype(), given.shape(),
                       own.dtype(), own.shape());
  }
  if (given.dtype() == own.dtype()) return {};
  const Tensor converted = given.to(own.dtype());
  const Tensor lost = is_floating(own.dtype()) ? isinf(converted) & isfinite(given)
                                               : converted.to(given.dtype()) != given;
  return has_any(lost) ? fmt::format("has values that are out of the range of {}", own.dtype())
                       : "";
}

// As `own` would hold them.
bool are_equal_in(const Tensor& own, const Tensor& a, const Tensor& b) {
  const Tensor first = a.to(own.dtype());
  const Tensor second = b.to(own.dtype()).to(a.device());
  Tensor differs = first != second;
  if (is_floating(own.dtype())) differs = differs & ~(isnan(first) & isnan(second));
  return !has_any(differs);
}

// PyTorch's older files lack BatchNorm's count, which hardly any model reads.
bool may_be_absent(const std::string& name) {
  return name == "num_batches_tracked" || name.ends_with(".num_batches_tracked");
}

// What comes before `name` in the first of the values that ends in it, if there is one.
std::optional<std::string> prefix_of(const std::string& name, const StateDict& values) {
  for (const auto& [given, value] : values) {
    if (given == name) return "";
    if (given.ends_with('.' + name))
      return shortened(given.substr(0, given.size() - name.size() - 1));
  }
  return {};
}

[[noreturn]] void fail_to_fit(const char* op, const StateDict& values,
                              const std::string& first_name, bool has_any_match,
                              const LoadReport& report) {
  const std::optional<std::string> prefix = prefix_of(first_name, values);
  if (values.contains("reel.random")) {
    fail(
        "{}: the values are a whole checkpoint's; load the module from that file by "
        "io::Checkpoint().add(\"{}\", module).load(path, {{.strict = false}})",
        op, prefix.value_or("model"));
  }
  if (!has_any_match && prefix) {
    fail(
        "{0}: the values have '{1}.{2}' where the module has '{2}'; take '{1}.' off "
        "their names",
        op, *prefix, first_name);
  }
  fail("{}: {}, so nothing was loaded\n{}", op,
       has_any_match ? "the values do not fit the module"
                     : "none of the values has a name of the module's",
       report);
}

}  // namespace

StateDict copies_of(const std::vector<NamedParameter>& own) {
  StateDict values;
  std::map<const void*, Tensor> copies;
  for (const auto& [name, value] : own) {
    Tensor& copy = copies[identity_of(value)];
    if (!copy.defined()) copy = value.value().clone();
    // A write to it would be meant for the module.
    TensorAccess::freeze(copy);
    values.emplace(name, copy);
  }
  return values;
}

LoadReport load_into(const char* op, const std::vector<NamedParameter>& own,
                     const StateDict& values, const nn::StateDictOptions& options) {
  struct Copy {
    std::string_view name;
    Tensor target, source;
  };
  LoadReport report;
  std::map<const void*, Copy> copies;
  std::set<const void*> given;
  std::set<const void*> storages;
  std::set<std::string_view> names;
  for (const auto& [name, value] : own) {
    names.insert(name);
    const Tensor& target = value.value();
    storages.insert(TensorAccess::owner(target).raw_data());
    const auto found = values.find(name);
    if (found == values.end()) continue;
    given.insert(identity_of(value));
    std::string reason = misfit_of(found->second, target);
    if (reason.empty()) {
      require_writable(target, op);
      const auto [first, is_first] =
          copies.emplace(identity_of(value), Copy{name, target, found->second});
      if (is_first || are_equal_in(target, first->second.source, found->second)) continue;
      reason = fmt::format("is tied to '{}' in the module, and differs from it here",
                           first->second.name);
    }
    report.misfits.push_back({name, std::move(reason)});
  }
  for (const auto& [name, value] : own) {
    if (!given.contains(identity_of(value)) && !may_be_absent(name)) report.missing.push_back(name);
  }
  for (const auto& entry : values) {
    if (!names.contains(entry.first)) report.extra.push_back(entry.first);
  }
  if (!report.empty() && (options.strict || (given.empty() && !own.empty() && !values.empty())))
    fail_to_fit(op, values, own.empty() ? "" : own[0].name, !given.empty(), report);
  // The values may be this module's own, under other names.
  for (auto& [identity, copy] : copies) {
    if (storages.contains(TensorAccess::owner(copy.source).raw_data()))
      copy.source = copy.source.clone();
  }
  for (const auto& [identity, copy] : copies) copy.target.copy_from(copy.source);
  return report;
}

}  // namespace reel::detail

namespace reel::nn {

std::vector<NamedParameter> Module::persistable() const {
  std::vector<NamedParameter> found;
  collect(&Module::parameters_, "", found);
  collect(&Module::buffers_, "", found);
  std::erase_if(found,
                [](const NamedParameter& each) { return !each.value.attributes().persistable; });
  for (const NamedParameter& each : found) {
    detail::require_local("state_dict", each.value, "use a Checkpoint");
    detail::require_evaluation_weights("state_dict", each.value);
  }
  return found;
}

StateDict Module::state_dict() const {
  look_after();
  return detail::copies_of(persistable());
}

LoadReport Module::load_state_dict(const StateDict& values, const StateDictOptions& options) {
  return detail::load_into("load_state_dict", persistable(), values, options);
}

}  // namespace reel::nn
