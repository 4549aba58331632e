// A module's values under PyTorch's names.

#include <algorithm>
#include <optional>
#include <set>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/training_weights.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/nn/internal/named_values.h>
#include <reel/nn/internal/unfilled_weight.h>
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

// These two are empty if `given` can be copied into `own`. The first looks at no element.
std::string misfit_of(const Tensor& given, const Variable& own) {
  if (!given.defined()) return "is undefined";
  if (given.shape() == own.shape() && is_floating(given.dtype()) == is_floating(own.dtype()))
    return {};
  return fmt::format("is {} {} here and {} {} in the module", given.dtype(), given.shape(),
                     own.dtype(), own.shape());
}

std::string overflow_of(const Tensor& given, const Variable& own) {
  if (given.dtype() == own.dtype() ||
      (is_floating(own.dtype()) && size_of(given.dtype()) < size_of(own.dtype())))
    return {};
  const Tensor converted = given.to(own.dtype());
  const Tensor lost = is_floating(own.dtype()) ? isinf(converted) & isfinite(given)
                                               : converted.to(given.dtype()) != given;
  return has_any(lost) ? fmt::format("has values that are out of the range of {}", own.dtype())
                       : "";
}

// As `own` would hold them.
bool are_equal_in(const Variable& own, const Tensor& a, const Tensor& b) {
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
std::optional<std::string> prefix_of(const std::string& name,
                                     const std::vector<std::string>& names) {
  for (const std::string& given : names) {
    if (given == name) return "";
    if (given.ends_with('.' + name))
      return shortened(given.substr(0, given.size() - name.size() - 1));
  }
  return {};
}

[[noreturn]] void fail_to_fit(const char* op, const std::vector<std::string>& names,
                              const std::string& first_name, bool has_any_match,
                              const LoadReport& report) {
  const std::optional<std::string> prefix = prefix_of(first_name, names);
  if (std::ranges::find(names, "reel.random") != names.end()) {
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

// A variable, and the index of the value with its name.
struct Match {
  const NamedParameter* own;
  size_t index;
};

// Those whose outlines fit, in the order of the values.
std::vector<Match> match_outlines(const char* op, const std::vector<NamedParameter>& own,
                                  const ValueSource& values, LoadReport& report) {
  std::map<std::string_view, size_t> unclaimed;
  for (size_t i = 0; i < values.names.size(); ++i) unclaimed.emplace(values.names[i], i);
  std::vector<Match> matches;
  std::set<const void*> given;
  for (const NamedParameter& each : own) {
    const auto found = unclaimed.extract(each.name);
    if (!found) continue;
    given.insert(identity_of(each.value));
    if (std::string reason = misfit_of(values.outline(found.mapped()), each.value);
        !reason.empty()) {
      report.misfits.push_back({each.name, std::move(reason)});
      continue;
    }
    if (!is_unfilled(each.value)) require_writable(each.value.value(), op);
    matches.push_back({&each, found.mapped()});
  }
  for (const auto& [name, value] : own) {
    if (!given.contains(identity_of(value)) && !may_be_absent(name)) report.missing.push_back(name);
  }
  for (const auto& [name, index] : unclaimed) report.extra.emplace_back(name);
  // The names of a tied variable stay in the module's order, so that the first of them counts.
  std::map<const void*, size_t> turns;
  for (const auto& [each, index] : matches) turns.emplace(identity_of(each->value), index);
  std::ranges::stable_sort(
      matches, {}, [&](const Match& match) { return turns.at(identity_of(match.own->value)); });
  return matches;
}

struct PendingValue {
  const NamedParameter* own;
  Tensor value;
};

// One for each variable whose value fits.
std::vector<PendingValue> read_matches(const std::vector<Match>& matches, const ValueSource& values,
                                       LoadReport& report) {
  std::vector<PendingValue> pending;
  for (const auto& [own, index] : matches) {
    Tensor value = values.read(index);
    const Variable& target = own->value;
    std::string reason = overflow_of(value, target);
    if (reason.empty()) {
      if (pending.empty() || identity_of(pending.back().own->value) != identity_of(target)) {
        if (is_unfilled(target)) value = as_value_of(target, std::move(value));
        pending.push_back({own, std::move(value)});
        continue;
      }
      if (are_equal_in(target, pending.back().value, value)) continue;
      reason = fmt::format("is tied to '{}' in the module, and differs from it here",
                           pending.back().own->name);
    }
    report.misfits.push_back({own->name, std::move(reason)});
  }
  return pending;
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
                     const ValueSource& values, const nn::StateDictOptions& options) {
  LoadReport report;
  const std::vector<Match> matches = match_outlines(op, own, values, report);
  const bool has_any_match = report.extra.size() < values.names.size();
  const auto require_fit = [&] {
    const bool is_foreign = !has_any_match && !own.empty() && !values.names.empty();
    if (!report.empty() && (options.strict || is_foreign))
      fail_to_fit(op, values.names, own.empty() ? "" : own[0].name, has_any_match, report);
  };
  if (!values.is_in_memory) require_fit();
  std::vector<PendingValue> pending = read_matches(matches, values, report);
  require_fit();
  // The values may be this module's own, under other names.
  std::set<const void*> storages;
  for (const auto& [name, value] : own)
    storages.insert(TensorAccess::owner(held_memory(value)).raw_data());
  for (auto& [each, value] : pending) {
    if (storages.contains(TensorAccess::owner(value).raw_data())) value = value.clone();
  }
  for (auto& [each, value] : pending) {
    if (is_unfilled(each->value)) {
      replace_value(each->value, std::move(value));
    } else {
      each->value.value().copy_from(value);
    }
  }
  return report;
}

LoadReport load_into(const char* op, const std::vector<NamedParameter>& own,
                     const StateDict& values, const nn::StateDictOptions& options) {
  ValueSource source{.is_in_memory = true};
  for (const auto& [name, value] : values) source.names.push_back(name);
  source.outline = source.read = [&](size_t index) { return values.at(source.names[index]); };
  return load_into(op, own, source, options);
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
    if (detail::is_unfilled(each.value)) continue;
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
