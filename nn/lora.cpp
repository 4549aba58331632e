#include <reel/nn/lora.h>

#include <algorithm>
#include <cmath>
#include <set>

#include <reel/autograd/internal/table_store.h>
#include <reel/base/internal/option_checks.h>
#include <reel/base/internal/text.h>
#include <reel/nn/internal/named_values.h>
#include <reel/nn/internal/root_of.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/logic.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>

namespace reel::detail {

// A Linear at its path in a model, and what may be done to its adapter.
struct LoraSite {
  bool has_adapter() const { return linear->adapter_.down != nullptr; }
  std::array<nn::Linear*, 2> factors() const {
    return {linear->adapter_.down, linear->adapter_.up};
  }
  std::string path_of(const std::string& part) const {
    return path.empty() ? part : path + '.' + part;
  }

  std::array<nn::Linear, 2> new_factors(int64_t rank, std::optional<DType> dtype) const {
    if (has_adapter()) {
      fail("add_lora: '{}' has an adapter already; call merge_lora or remove_lora first", path);
    }
    for (const char* name : {"lora_A", "lora_B"}) linear->require_fresh_name("add_lora", name);
    const Variable weight = linear->weight();
    const DeviceScope beside_it(weight.device());
    const nn::LinearOptions options{.bias = false, .dtype = dtype.value_or(weight.dtype())};
    std::array made{nn::Linear(weight.shape()[1], rank, options),
                    nn::Linear(rank, weight.shape()[0], options)};
    made[1].weight().value().fill(0);
    return made;
  }

  void attach(std::array<nn::Linear, 2>& made, const nn::LoraOptions& options) const {
    linear->adapter_ = {&linear->add_module("lora_A", std::move(made[0])),
                        &linear->add_module("lora_B", std::move(made[1])),
                        options.alpha / static_cast<double>(options.rank), options.dropout};
  }

  void detach() const {
    for (const nn::Linear* factor : factors()) linear->remove_part(*factor);
    linear->adapter_ = {};
  }

  Tensor merged_weight() const {
    const NoGrad no_grad;
    const WithoutAutocast as_given;
    const auto [down, up] = factors();
    const Variable change =
        matmul(widen(up->weight()) * linear->adapter_.scale, widen(down->weight()));
    return (widen(linear->weight()) + change).value().to(linear->weight().dtype());
  }

  std::string path;
  nn::Linear* linear;
};

}  // namespace reel::detail

namespace reel::nn {
namespace {

using detail::LoraSite;

// All of its Linears but those that adapters are made of.
std::vector<LoraSite> lora_sites(const Module& model) {
  std::vector<LoraSite> sites;
  std::set<const Linear*> factors;
  for (auto& [path, module] : const_cast<Module&>(model).named_modules()) {
    auto* linear = dynamic_cast<Linear*>(&module);
    if (linear == nullptr || factors.contains(linear)) continue;
    for (const Linear* factor : sites.emplace_back(LoraSite{path, linear}).factors())
      factors.insert(factor);
  }
  return sites;
}

std::vector<LoraSite> adapted_sites(const char* op, const Module& model) {
  std::vector<LoraSite> sites = lora_sites(model);
  std::erase_if(sites, [](const LoraSite& site) { return !site.has_adapter(); });
  if (sites.empty()) {
    detail::fail("{}: this {} has no adapter; call add_lora first", op,
                 detail::plain_name_of(typeid(model)));
  }
  return sites;
}

std::vector<NamedParameter> adapter_weights(const char* op, const Module& model) {
  std::vector<NamedParameter> weights;
  for (const LoraSite& site : adapted_sites(op, model)) {
    weights.push_back({site.path_of("lora_A.weight"), site.factors()[0]->weight()});
    weights.push_back({site.path_of("lora_B.weight"), site.factors()[1]->weight()});
  }
  return weights;
}

std::vector<LoraSite> targeted_sites(const Module& model, const std::vector<std::string>& targets) {
  std::vector<LoraSite> sites = lora_sites(model);
  if (sites.empty())
    detail::fail("add_lora: this {} has no Linear", detail::plain_name_of(typeid(model)));
  const auto names = [](const std::string& target, const LoraSite& site) {
    return site.path == target || site.path.ends_with('.' + target);
  };
  for (const std::string& target : targets) {
    if (std::ranges::any_of(sites, [&](const LoraSite& site) { return names(target, site); }))
      continue;
    std::set<std::string> endings;
    for (const LoraSite& site : sites) endings.insert(site.path.substr(site.path.rfind('.') + 1));
    detail::fail("add_lora: no Linear has the path '{}', or one that ends so; theirs end in '{}'",
                 target, detail::joined(std::vector(endings.begin(), endings.end()), "', '"));
  }
  std::erase_if(sites, [&](const LoraSite& site) {
    return !targets.empty() && std::ranges::none_of(targets, [&](const std::string& target) {
      return names(target, site);
    });
  });
  return sites;
}

void require_mergeable(const LoraSite& site) {
  const Variable weight = site.linear->weight();
  detail::require_local("merge_lora", weight, "keep the adapter");
  if (const auto other = detail::tie_of(weight, *site.linear)) {
    detail::fail(
        "merge_lora: '{}' is tied to {}, which a merge would change too; keep the adapter, or give "
        "the Linear a weight of its own",
        site.path_of("weight"), *other);
  }
  if (any(isfinite(weight) & ~isfinite(site.merged_weight())).item() != 0) {
    detail::fail("merge_lora: with its adapter, '{}' has values that are not finite in {}",
                 site.path_of("weight"), weight.dtype());
  }
}

}  // namespace

std::vector<std::string> add_lora(Module& model, const std::vector<std::string>& targets,
                                  const LoraOptions& options) {
  detail::require_positive("add_lora", "the rank", options.rank);
  detail::require_chance("add_lora", "the dropout", options.dropout);
  if (!std::isfinite(options.alpha))
    detail::fail("add_lora: alpha is {}; it must be finite", options.alpha);
  const std::vector<LoraSite> sites = targeted_sites(model, targets);
  std::vector<std::array<Linear, 2>> factors;
  factors.reserve(sites.size());
  for (const LoraSite& site : sites)
    factors.push_back(site.new_factors(options.rank, options.dtype));
  std::vector<std::string> paths;
  for (const LoraSite& site : sites) {
    site.attach(factors[paths.size()], options);
    paths.push_back(site.path);
  }
  model.freeze();
  for (Variable& weight : lora_parameters(model)) weight.set_stop_gradient(false);
  return paths;
}

std::vector<Variable> lora_parameters(const Module& model) {
  std::vector<Variable> weights;
  for (NamedParameter& each : adapter_weights("lora_parameters", model))
    weights.push_back(std::move(each.value));
  return weights;
}

StateDict lora_state_dict(const Module& model) {
  return detail::copies_of(adapter_weights("lora_state_dict", model));
}

LoadReport load_lora_state_dict(Module& model, const StateDict& values,
                                const StateDictOptions& options) {
  constexpr const char* kOp = "load_lora_state_dict";
  const std::string of_peft = "base_model.model.";
  std::vector<NamedParameter> weights = adapter_weights(kOp, model);
  for (NamedParameter& each : weights) {
    if (values.contains(of_peft + each.name)) each.name.insert(0, of_peft);
  }
  return detail::load_into(kOp, weights, values, options);
}

void merge_lora(Module& model) {
  const std::vector<LoraSite> sites = adapted_sites("merge_lora", model);
  // Each product is computed twice, so that only one is held at a time.
  std::ranges::for_each(sites, require_mergeable);
  for (const LoraSite& site : sites) {
    site.linear->weight().value().copy_from(site.merged_weight());
    site.detach();
  }
}

void remove_lora(Module& model) {
  for (const LoraSite& site : adapted_sites("remove_lora", model)) site.detach();
}

}  // namespace reel::nn
