#pragma once

#include <array>
#include <concepts>

#include <reel/kernels/formulas/lane_by_lane.h>
#include <reel/kernels/formulas/list.h>
#include <reel/tensor/internal/convert.h>

// The operations that programs are made of. All of a program's values have one float type, in
// which a mask is 1 or 0.
namespace reel::detail {

/// From `first_formula` on, each formula has three: its value, `grad_a` and `grad_b`.
enum class Operation : uint16_t {
  number,
  read,
  equal,
  unequal,
  less,
  at_most,
  choose,  ///< Of a mask, what is chosen where it holds, and what elsewhere.
  floor_divide,
  widen,
  round_to_f16,
  round_to_bf16,
  round_to_f32,
  detach,
  first_formula
};

#define REEL_LIST_FORMULA(Function) formulas::Function,
/// It ends in `void`.
using ProgramFormulas = TypeList<REEL_PROGRAM_FORMULAS(REEL_LIST_FORMULA) void>;
#undef REEL_LIST_FORMULA

template <class Function>
inline constexpr auto kValueOf = static_cast<Operation>(
    static_cast<size_t>(Operation::first_formula) + 3 * place_among<Function>(ProgramFormulas()));
inline constexpr auto kOperationCount = static_cast<size_t>(kValueOf<void>);

/// The derivative of a formula by its operand 0 or 1. It takes the result's gradient, both operands
/// and the result.
constexpr Operation gradient_of(Operation value, int side) {
  return static_cast<Operation>(static_cast<int>(value) + 1 + side);
}

/// The place in `ProgramFormulas` of the one with this value.
constexpr size_t formula_index(Operation value) {
  return (static_cast<size_t>(value) - static_cast<size_t>(Operation::first_formula)) / 3;
}

namespace formulas {

template <class Relation, bool Holds = true>
struct MaskOf {
  template <class V>
  REEL_HOST_DEVICE V operator()(const V& a, const V& b) const {
    return where(Relation::of(a, b), V(Holds), V(!Holds));
  }
};
struct AreEqual {
  REEL_HOST_DEVICE static auto of(const auto& a, const auto& b) { return a == b; }
};
struct IsLess {
  REEL_HOST_DEVICE static auto of(const auto& a, const auto& b) { return a < b; }
};
struct IsAtMost {
  REEL_HOST_DEVICE static auto of(const auto& a, const auto& b) { return a <= b; }
};

struct Chosen {
  template <class V>
  REEL_HOST_DEVICE V operator()(const V& mask, const V& yes, const V& no, const V& /*none*/) const {
    return where(mask == 0, no, yes);
  }
};

template <class Narrow>
struct RoundedTo {
  template <class T>
  REEL_HOST_DEVICE static T value(T a, T /*b*/) {
    if constexpr (std::is_same_v<Narrow, float>) {
      // Once it has vectorized them, g++ 12 takes these two conversions for none.
      const volatile auto rounded = convert<float>(a);
      return convert<T>(float{rounded});
    } else {
      return convert<T>(convert<Narrow>(a));
    }
  }
  template <class V>
  REEL_HOST_DEVICE V operator()(const V& a, const V& b) const {
    if constexpr (requires { requires std::same_as<typename V::Scalar, float>; }) {
      std::array<Narrow, V::kLanes> lanes;
      a.store(lanes.data());
      return V::load(lanes.data());
    } else {
      return LaneByLane<RoundedTo>()(a, b);
    }
  }
};

struct Unchanged {
  template <class V>
  REEL_HOST_DEVICE V operator()(const V& a, const V& /*b*/) const {
    return a;
  }
};

template <class Function, int Side, class Body>
REEL_HOST_DEVICE constexpr void visit_gradient([[maybe_unused]] const Body& body) {
  if constexpr (Side == 0 ? HasGradA<Function> : HasGradB<Function>)
    body(GradientOf<Function, Side>());
}

}  // namespace formulas

/// How many operands a function from `visit_operation` takes.
template <class Function>
inline constexpr int kOperandCount = std::invocable<Function, float, float> ? 2 : 4;

/// Calls `body(function)` with what computes the operation on a CPU's vectors or a GPU's numbers.
/// A number, a read and a derivative that a formula lacks have none.
template <class Body>
REEL_HOST_DEVICE constexpr void visit_operation(Operation operation, const Body& body) {
  using namespace formulas;
  constexpr auto kNumberOf = [](Operation each) { return static_cast<int>(each); };
  switch (kNumberOf(operation)) {
    case kNumberOf(Operation::equal): return body(MaskOf<AreEqual>());
    case kNumberOf(Operation::unequal): return body(MaskOf<AreEqual, false>());
    case kNumberOf(Operation::less): return body(MaskOf<IsLess>());
    case kNumberOf(Operation::at_most): return body(MaskOf<IsAtMost>());
    case kNumberOf(Operation::choose): return body(Chosen());
    case kNumberOf(Operation::floor_divide): return body(LaneByLane<FloorDivide>());
    case kNumberOf(Operation::round_to_f16): return body(RoundedTo<Float16>());
    case kNumberOf(Operation::round_to_bf16): return body(RoundedTo<BFloat16>());
    case kNumberOf(Operation::round_to_f32): return body(RoundedTo<float>());
    case kNumberOf(Operation::widen):
    case kNumberOf(Operation::detach):
      return body(Unchanged());
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define REEL_FORMULA_CASES(Function)                                                            \
  case kNumberOf(kValueOf<Function>): return body(ValueOf<Function>());                         \
  case kNumberOf(gradient_of(kValueOf<Function>, 0)): return visit_gradient<Function, 0>(body); \
  case kNumberOf(gradient_of(kValueOf<Function>, 1)): return visit_gradient<Function, 1>(body);
      // NOLINTEND(bugprone-macro-parentheses)
      REEL_PROGRAM_FORMULAS(REEL_FORMULA_CASES)
#undef REEL_FORMULA_CASES
    default: return;
  }
}

}  // namespace reel::detail
