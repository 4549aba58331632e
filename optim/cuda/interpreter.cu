// Runs a user's rule from its recorded program.

#include <reel/kernels/cuda/interpreter.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/cuda/sweep.h>

namespace reel::detail::gpu {
namespace {

struct InterpretedRule {
  static constexpr int kSlots = kMaxSlots;
  static constexpr bool kHasNormTerms = true;

  explicit InterpretedRule(const Schedule& schedule)
      : count(static_cast<int>(schedule.steps.size())) {
    std::ranges::transform(schedule.steps, steps.begin(), [&](Instruction step) {
      if (step.operation == Operation::read) step.operands[0] = schedule.reads[step.array()];
      return step;
    });
  }

  // Returns what has become of g.
  template <class T>
  __device__ Number<T> run(Number<T>& p, const Number<T>& g, Number<T>* slots) const {
    std::array<T, kRuleNumbers> before{p.value, g.value};
    std::array<T, kRuleNumbers> after{};
    simd::unroll<kSlots>([&](int i) { before[2 + i] = slots[i].value; });
    interpret<T, 1, kMostInstructions>(
        steps.data(), count, [&](int i) { return Register<T, 1>{{before[i]}}; },
        [&](int i, const Register<T, 1>& value) { after[i] = value.lanes[0]; });
    p = after[0];
    simd::unroll<kSlots>([&](int i) { slots[i] = after[2 + i]; });
    return after[1];
  }

  struct Formulas {
    template <class T>
    __device__ void update(Number<T>& p, const Number<T>& g, Number<T>* slots) const {
      rule->run(p, g, slots);
    }
    template <class T>
    __device__ std::array<Number<T>, 2> norm_terms(Number<T> p, const Number<T>& g,
                                                   Number<T>* slots) const {
      const Number<T> second = rule->run(p, g, slots);
      return {p, second};
    }

    const InterpretedRule* rule;
  };

  __device__ Formulas for_update(int64_t /*index*/, const Update& /*update*/) const {
    return {this};
  }

  int count;
  std::array<Instruction, kMostInstructions + kRuleNumbers> steps{};
};

}  // namespace

void run_rule(const GpuPass& pass, const Schedule& schedule) {
  sweep(pass, InterpretedRule(schedule));
}

}  // namespace reel::detail::gpu
