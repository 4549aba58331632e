#include "support/rules.h"

#include "support/rule_list.h"

namespace reel::test {

const std::vector<NamedRule>& all_rules() {
  static const std::vector<NamedRule> rules = [] {
    std::vector<NamedRule> list;
    for_each_rule([&](const char* name, const auto& rule, const RuleTraits& traits) {
      list.push_back(named(name, rule, traits));
    });
    return list;
  }();
  return rules;
}

const NamedRule& rule_named(const std::string& name) {
  for (const NamedRule& rule : all_rules()) {
    if (rule.name == name) return rule;
  }
  throw Error("no rule is named " + name);
}

Variable with_gradient(const Values& gradient, DType dtype) {
  Variable p = param(Values(gradient.size(), 1), dtype);
  p.set_grad(tensor(gradient, dtype));
  return p;
}

}  // namespace reel::test
