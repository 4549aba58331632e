#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include <reel/base/function_ref.h>
#include <reel/ops/symbol.h>

// An element-wise formula as one op. It makes one pass over memory, saves only its inputs, and
// computes the rest again in a backward pass that is fused too. Nothing is compiled at run time.
//
// A formula may use every element-wise op, the comparisons, `where`, `masked_fill`, `cast` to a
// float or to boolean, `detach`, other fused formulas, and C++ numbers and loops. It may also
// `chunk` an input, as into the gates of a recurrent cell, whose gradients are then written side by
// side. Inputs may be strided, and they broadcast. A branch on a value does not compile, and nor
// does an op such as `sum`. Hooks, second derivatives, `Autocast`, `recompute` and
// `DetectAnomalies` work as for any op, and a trace shows one op named "fuse".
//
// On a CPU, results in f32 or in f64 have the bits that the single ops give. But if any value is
// f64, or a number is beyond f32's range, the operations on f32 are computed in f64 and then
// rounded, so a last bit may differ. Between operations, f16 and bf16 are rounded only for a `cast`
// or a comparison. In a formula `y += z` changes only y, as for a C++ number, so write `y = y + z`
// in a lambda that you also run on Variables.
//
// On a CPU, it runs the single ops' kernels over blocks that stay in the cache. So it gains time
// when it is long or its tensors are larger than the cache; a formula of two ops gains only memory,
// and may be slower. On a GPU it is one kernel each way, for each shape of result, and one more sum
// for each input that is broadcast. Your program needs no nvcc.
namespace reel {

namespace detail {

/// The results of what `formula` records, as an op of that name.
ScratchVector<Variable> run_fused(const char* name, FunctionRef<void(Symbols& results)> formula);

inline Symbol as_argument(const Variable& x) { return x; }
inline Symbol as_argument(const Tensor& x) { return x; }
inline Symbols as_argument(const std::vector<Variable>& list) { return {list.begin(), list.end()}; }
template <class Other>
const Other& as_argument(const Other& x) {
  return x;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the caller's argument.
}

template <class Ignored>
using AsVariable = Variable;

/// These are for their types alone: that of a formula's results, with a Variable for each.
Variable with_variables(Symbol result);
template <class... Results>
std::tuple<AsVariable<Results>...> with_variables(const std::tuple<Results...>& results);
template <class First, class Second>
std::pair<Variable, Variable> with_variables(const std::pair<First, Second>& results);
template <class Result, size_t Count>
std::array<Variable, Count> with_variables(const std::array<Result, Count>& results);
template <class Result, class Allocator>
std::vector<Variable> with_variables(const std::vector<Result, Allocator>& results);

template <class Results, class Visit>
void for_each_result(Results&& results, const Visit& visit) {
  if constexpr (std::convertible_to<Results, Symbol>) {
    visit(results);
  } else if constexpr (requires { results.begin(); }) {
    for (auto& result : results) visit(result);
  } else {
    std::apply([&](auto&... each) { (visit(each), ...); }, results);
  }
}

template <class Formula>
class Fused {
 public:
  explicit Fused(Formula formula, const char* name = "fuse")
      : formula_(std::move(formula)), name_(name) {}

  template <class... Arguments>
  auto operator()(const Arguments&... given) const {
    const auto record = [&] {
      std::tuple<decltype(as_argument(given))...> arguments{as_argument(given)...};
      return std::apply(formula_, arguments);
    };
    if constexpr (((std::same_as<Arguments, Symbol> || std::same_as<Arguments, Symbols>) || ...)) {
      return record();  // It is a part of another formula.
    } else {
      ScratchVector<Variable> values = run_fused(name_, [&](Symbols& symbols) {
        for_each_result(record(), [&](Symbol result) { symbols.push_back(result); });
      });
      decltype(with_variables(record())) results;
      if constexpr (requires { results.resize(0); }) results.resize(values.size());
      auto next = values.begin();
      for_each_result(results, [&](Variable& result) { result = std::move(*next++); });
      return results;
    }
  }

 private:
  Formula formula_;
  const char* name_;
};

}  // namespace detail

/// Returns a function that computes what `formula` does. The formula takes `auto` arguments, and
/// calls element-wise ops without `reel::`. It returns one value, or a tuple, pair, array or vector
/// of them, and the function returns the like of Variables.
///
/// Each call runs the formula once, on stand-ins for the Variables and Tensors that it is given or
/// captures. Those are dense floats or masks. So a captured Variable gets its gradient, and a
/// change to a captured number takes effect at the next call. It may have up to 256 operations,
/// inputs and different numbers.
template <class Formula>
auto fuse(Formula formula) {
  return detail::Fused<Formula>(std::move(formula));
}

}  // namespace reel
