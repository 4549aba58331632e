#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/base/host_device.h>

// An update rule is a plain struct, in the library or outside it. It has its options, and
//
//   name, slot_names       the state that it keeps for each element, up to four numbers
//   update(p, g, slots, step)   generic in the number type; g is clipped and regularized
//
// and if it needs them:
//
//   check()                throws for bad options
//   uses_slot(i)           whether these options need that slot; one that they do not reads as 0
//   slot_start(i)          what that slot starts at, in place of 0
//   constants(step)        what `update` gets in place of the Step
//   norm_terms(p, g, slots, step)   two numbers, whose norms over the tensor become `Step::norms`.
//                          It runs first, and what it writes to the slots is dropped.
//   totals(step)           two numbers to keep for each parameter, from those in `Step::totals`.
//                          It runs first, and the other functions see what it returned.
//   no_decay               a ParameterFilter, which sets `Step::decays`
//   rests_at_zero          true if a gradient of zero changes nothing
//   is_always_lazy         true if rows without a gradient must never be updated
//
// The functions are const. `update`, `constants` and `norm_terms` run on several threads in the
// middle of a step, and must not throw. A step may first try them on copies. For a GPU, `update`
// and `norm_terms` run on the host, once for each Step, on numbers that record them: up to 250
// operations and different constants.
//
// On a CPU, your `update` is compiled in your file, at your optimization level, for vectors of 16
// bytes. They have arithmetic, comparisons, `where`, `sign`, `abs`, `minimum`, `maximum` and
// `sqrt`, and lane by lane `exp`, `log`, `tanh` and `pow`. Denormal numbers count as zero there,
// because they are slow. So a built-in rule's epsilon is in effect at least the smallest normal
// number, or its square root where it is added to a root.
//
// A rule on whole tensors has its options, and
//
//   name
//   slots(shape)           a vector of Slots for such a parameter; it may throw to refuse one
//   update(p, g, slots, step)   in ordinary ops, which are neither recorded nor under Autocast
//
// and if it needs them, `check()` and `no_decay`. Its `update` takes a Variable&, a const
// Variable&, a std::span<Variable> and a const Step&. They are dense, row-major copies in
// `Step::dtype`, which it may assign to or change in place. If it throws, the step changes nothing.
//
// A step holds the new weights and slots of all such parameters until it has checked them, and
// waits for a GPU to do so; StepInBackward holds one parameter's at a time. Such a rule makes a
// sparse gradient dense, and parameter servers do not cut its parameters.
namespace reel::optim {

/// One parameter's view of one step.
struct Step {
  double lr;                          ///< The learning rate times the parameter's `lr_scale`.
  int64_t count;                      ///< This parameter's updates, counted from 1.
  DType dtype;                        ///< What the update computes in: f32 or f64.
  bool decays = true;                 ///< False if the rule's `no_decay` picks this parameter.
  std::array<double, 2> norms = {};   ///< Of the rule's two `norm_terms`, if it has them.
  std::array<double, 2> totals = {};  ///< What the rule's `totals` last returned, or zeros.

  bool operator==(const Step&) const = default;
};

/// Picks parameters. It is asked once for each, when the optimizer gets it; an empty one picks
/// none.
using ParameterFilter = std::function<bool(const Variable& param)>;

/// A tensor that a rule keeps for one parameter.
struct Slot {
  /// Distinct, not empty, without a dot, and not "master", "totals" or "updates".
  std::string name;
  Shape shape;       ///< Any.
  double start = 0;  ///< Of each element.
};

/// A struct as described above. This checks just its `name`, and that it lists its slots.
template <class T>
concept Rule = std::copy_constructible<T> && requires {
  { T::name } -> std::convertible_to<const char*>;
} && (requires { T::slot_names.size(); } || requires(T rule, Shape shape) { rule.slots(shape); });

}  // namespace reel::optim
