#pragma once

#include <type_traits>

#include <reel/base/function_ref.h>
#include <reel/ops/symbol.h>
#include <reel/optim/updater.h>

// A rule from outside the library is compiled without nvcc. So for a GPU it runs on symbols, as a
// fused formula does.
namespace reel::detail {

/// Unlike a plain number, it is not checked against the dtype's range.
Symbol recorded_constant(double number);

/// A symbol with just the functions of `simd::Lanes`. Any further one could take the place of a
/// user's own of that name, on a GPU alone.
class RuleNumber {
 public:
  struct Mask {
    friend Mask operator&(Mask a, Mask b) { return {a.symbol & b.symbol}; }
    friend Mask operator|(Mask a, Mask b) { return {a.symbol | b.symbol}; }
    friend Mask operator&&(Mask a, Mask b) { return a & b; }
    friend Mask operator||(Mask a, Mask b) { return a | b; }
    friend Mask operator!(Mask a) { return {~a.symbol}; }

    Symbol symbol;
  };

  RuleNumber() = default;
  explicit RuleNumber(Symbol symbol) : symbol_(symbol) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  RuleNumber(Number number) : symbol_(recorded_constant(static_cast<double>(number))) {}

  Symbol symbol() const { return symbol_; }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define REEL_OF_ONE(Result, name) \
  friend Result name(RuleNumber x) { return Result{name(x.symbol_)}; }
#define REEL_OF_TWO(Result, name) \
  friend Result name(RuleNumber a, RuleNumber b) { return Result{name(a.symbol_, b.symbol_)}; }
  REEL_OF_ONE(RuleNumber, operator-)
  REEL_OF_ONE(RuleNumber, abs)
  REEL_OF_ONE(RuleNumber, sqrt)
  REEL_OF_ONE(RuleNumber, exp)
  REEL_OF_ONE(RuleNumber, log)
  REEL_OF_ONE(RuleNumber, tanh)
  REEL_OF_ONE(Mask, isnan)
  REEL_OF_TWO(RuleNumber, operator+)
  REEL_OF_TWO(RuleNumber, operator-)
  REEL_OF_TWO(RuleNumber, operator*)
  REEL_OF_TWO(RuleNumber, operator/)
  REEL_OF_TWO(RuleNumber, maximum)
  REEL_OF_TWO(RuleNumber, minimum)
  REEL_OF_TWO(RuleNumber, pow)
  REEL_OF_TWO(Mask, operator==)
  REEL_OF_TWO(Mask, operator!=)
  REEL_OF_TWO(Mask, operator<)
  REEL_OF_TWO(Mask, operator<=)
  REEL_OF_TWO(Mask, operator>)
  REEL_OF_TWO(Mask, operator>=)
#undef REEL_OF_ONE
#undef REEL_OF_TWO
  // NOLINTEND(bugprone-macro-parentheses)

  friend RuleNumber where(Mask mask, RuleNumber yes, RuleNumber no) {
    return RuleNumber(where(mask.symbol, yes.symbol_, no.symbol_));
  }
  friend RuleNumber sign(RuleNumber x) { return where(0 < x, 1, where(x < 0, -1, 0)); }
  RuleNumber& operator+=(RuleNumber other) { return *this = *this + other; }
  RuleNumber& operator-=(RuleNumber other) { return *this = *this - other; }
  RuleNumber& operator*=(RuleNumber other) { return *this = *this * other; }
  RuleNumber& operator/=(RuleNumber other) { return *this = *this / other; }

 private:
  Symbol symbol_;
};

/// Does to p and the slots what the rule does in this step. In a pass that `measures`, it leaves
/// the two norm terms in p and g.
using RecordedRule = FunctionRef<void(const optim::Step& step, bool measures, RuleNumber& p,
                                      RuleNumber& g, RuleNumber* slots)>;

void launch_recorded(const GpuPass& pass, RecordedRule rule);

}  // namespace reel::detail
