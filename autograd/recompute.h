#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include <reel/autograd/tracer.h>
#include <reel/autograd/variable.h>
#include <reel/base/function_ref.h>

namespace reel {

namespace detail {
void run_forgetting(std::span<const Variable> inputs, FunctionRef<void()> run,
                    std::function<void()> run_again);
}  // namespace detail

/// Returns `function(inputs...)`, but keeps none of the values that its ops save. Backward calls a
/// copy of it again to get them, with the same random numbers. The graph is the ordinary one, so
/// hooks, `grad` and `create_graph` work as they would without this.
///
/// What the function refers to must outlive the graph. It is an Error if it computes anything else
/// the second time, or if one of its inputs or a tensor that its ops read is written to until then.
/// The two runs are compared by a checksum of each saved value, which waits for a GPU once for each
/// `recompute`. Side effects, such as a layer's forward hooks, happen again. Calls may be nested.
template <std::copy_constructible Function, std::convertible_to<Variable>... Inputs>
auto recompute(const Function& function, const Inputs&... inputs) {
  if (!is_recording()) return function(Variable(inputs)...);
  std::optional<decltype(function(Variable(inputs)...))> result;
  const std::array<Variable, sizeof...(Inputs)> given{Variable(inputs)...};
  detail::run_forgetting(
      given, [&] { result.emplace(std::apply(function, given)); },
      [function, given] { std::apply(function, given); });
  return std::move(result).value();
}

}  // namespace reel
