#include <reel/optim/adagrad_rules.h>
#include <reel/optim/adam_rules.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/cuda/sweep.h>
#include <reel/optim/sgd_rules.h>

namespace reel::detail::gpu {
namespace {

// Without the norms, which may be known only on the device.
template <class Rule>
auto constants_for(const Rule& rule, optim::Step step) {
  step.norms = {};
  if constexpr (requires { &Rule::constants; }) {
    return rule.constants(step);
  } else {
    return step;
  }
}

// A rule that holds a filter cannot be copied to a GPU, so its formulas are static.
template <class Rule>
struct StaticFormulas {
  explicit StaticFormulas(const Rule& /*rule*/) {}

  template <class... Arguments>
  __device__ static void update(Arguments&... arguments) {
    Rule::update(arguments...);
  }
};

template <class Rule, class Constants>
struct BuiltIn {
  using Options =
      std::conditional_t<std::is_trivially_copyable_v<Rule>, Rule, StaticFormulas<Rule>>;
  static constexpr int kSlots = Rule::slot_names.size();
  static constexpr bool kHasNormTerms = requires { &Constants::with_norms; };

  struct Formulas {
    template <class T>
    __device__ void update(Number<T>& p, const Number<T>& g, Number<T>* slots) const {
      options.update(p, g, slots, constants);
    }
    template <class T>
    __device__ std::array<Number<T>, 2> norm_terms(const Number<T>& p, const Number<T>& g,
                                                   Number<T>* slots) const {
      return Rule::norm_terms(p, g, slots, constants);
    }

    Options options;
    Constants constants;
  };

  __device__ Formulas for_update(int64_t index, [[maybe_unused]] const Update& update) const {
    if constexpr (kHasNormTerms) {
      return {options, constants[index].with_norms(update.step.norms)};
    } else {
      return {options, constants[index]};
    }
  }

  Options options;
  const Constants* constants;
};

}  // namespace

template <class Rule>
void RuleKernels<Rule>::launch(const GpuPass& pass, const Rule& rule) {
  if (pass.is_rehearsal) return;
  using Constants = decltype(constants_for(rule, {}));
  using Source = BuiltIn<Rule, Constants>;
  ScratchVector<Constants> constants;
  for (const Update& update : pass.updates) constants.push_back(constants_for(rule, update.step));
  const Tensor table = upload_table<Constants>(constants, pass.updates.front().device);
  sweep(pass, Source{typename Source::Options(rule), input<Constants>(table)});
}

#define REEL_RULE_KERNELS(Rule) template struct RuleKernels<optim::Rule>;
REEL_SGD_RULES(REEL_RULE_KERNELS)
REEL_ADAGRAD_RULES(REEL_RULE_KERNELS)
REEL_ADAM_RULES(REEL_RULE_KERNELS)

}  // namespace reel::detail::gpu
