#pragma once

#include "support/support.h"

namespace reel::test {

/// Where a rule differs from the others by design.
struct RuleTraits {
  enum class Reach { element, row, whole };

  bool refuses_lazy() const { return reach == Reach::whole; }
  bool refuses_distributed_tables() const { return reach == Reach::whole || is_schedule_free; }
  /// A matrix of one row in place of a vector, if the rule has more to do with that.
  Shape shape_for(int64_t size) const {
    return reach == Reach::element ? Shape{size} : Shape{1, size};
  }

  Reach reach = Reach::element;  ///< What the update of an element depends on.
  bool takes_norms = false;      ///< Whose last bits depend on the order of the elements.
  bool is_schedule_free = false;
  bool refuses_vectors = false, refuses_channels_last = false;
  /// The last bit of a gradient can change a step by far more, so only equal ones give like
  /// results.
  bool amplifies_rounding = false;
};

struct NamedRule {
  std::string name;
  std::function<optim::Optimizer(const Variables&, const optim::Options&)> make;
  RuleTraits traits;
};

template <class Rule>
NamedRule named(std::string name, const Rule& rule, const RuleTraits& traits = {}) {
  return {std::move(name),
          [rule](const Variables& params, const optim::Options& options) {
            return optim::Optimizer(params, rule, options);
          },
          traits};
}

/// The library's, with their defaults and with other options, and some that are users' own.
const std::vector<NamedRule>& all_rules();
const NamedRule& rule_named(const std::string& name);

/// A step whose error comes at once, also from a GPU.
inline void checked_step(optim::Optimizer& optimizer) {
  optimizer.step();
  optimizer.applied_steps();
}

/// A parameter of ones with this gradient.
Variable with_gradient(const Values& gradient, DType dtype = DType::f32);

}  // namespace reel::test
